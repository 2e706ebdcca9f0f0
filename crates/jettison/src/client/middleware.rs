//! The layer as middleware for reqwest.

use std::pin::pin;

use bytes::Bytes;
use http::Extensions;
use jettison_core::client::{Advice, Reply};
use reqwest::{Request, Response, ResponseBuilderExt, Url};
use reqwest_middleware::{ClientWithMiddleware, Error, Middleware, Next};

use super::calling::Calling;
use super::{ClientLayer, destinations, verdict};

impl ClientLayer {
    /// Builds a reqwest client with this layer, and with reqwest's own retries turned off.
    ///
    /// The layer is also a [`Middleware`], for a stack of your own. Turn those retries off yourself then.
    pub fn reqwest(&self, builder: reqwest::ClientBuilder) -> reqwest::Result<ClientWithMiddleware> {
        let client = builder.retry(reqwest::retry::never()).build()?;
        Ok(reqwest_middleware::ClientBuilder::new(client).with(self.clone()).build())
    }
}

#[async_trait::async_trait]
impl Middleware for ClientLayer {
    async fn handle(
        &self,
        mut request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response, Error> {
        let (url, method) = (request.url().clone(), request.method().clone());
        let name = destinations::name_of(url.authority());
        let mut calling = Calling::new(&self.0, name, &method, request.headers_mut(), extensions);
        if request.body().is_some_and(|body| body.as_bytes().is_none()) {
            calling.set_streamed();
        }
        loop {
            if let Err(refusal) = calling.begin(request.headers_mut()) {
                return Ok(own_response(calling.held_back(refusal), url.clone()));
            }
            let spare = calling.may_repeat().then(|| request.try_clone()).flatten();
            let result = calling.in_time(pin!(next.clone().run(request, extensions))).await;
            let reply = result.as_ref().map_or_else(|lapse| *lapse, |result| judge(result, &url));
            let Some((pause, spare)) = calling.end(reply).zip(spare) else {
                let Ok(mut result) = result else {
                    return Ok(own_response(calling.unanswered(), url.clone()));
                };
                result.iter_mut().for_each(|response| calling.conclude(response.headers_mut()));
                return result;
            };
            drop(result);
            request = spare;
            calling.pause(pause).await;
        }
    }
}

fn judge(result: &Result<Response, Error>, url: &Url) -> Reply {
    match result {
        Ok(response) => match verdict::of_head(response.status(), response.headers()) {
            // The request that was redirected may have done work.
            Reply::Refused(..) if !is_same_target(response.url(), url) => Reply::Relayed,
            reply => reply,
        },
        Err(Error::Reqwest(error)) if error.is_timeout() => Reply::TimedOut,
        // An error does not say whether a redirect came before it, so even a refused connection proves nothing.
        Err(Error::Reqwest(error)) if error.is_request() => Reply::Unavailable(Advice::None),
        Err(_) => Reply::Abandoned,
    }
}

fn is_same_target(a: &Url, b: &Url) -> bool {
    (a.authority(), a.path(), a.query()) == (b.authority(), b.path(), b.query())
}

fn own_response(response: http::Response<Option<Bytes>>, url: Url) -> Response {
    let mut response = response.map(Option::unwrap_or_default);
    // This is the only way to give a response its URL.
    if let Some(with_url) = http::Response::builder().url(url).extensions_mut() {
        response.extensions_mut().extend(std::mem::take(with_url));
    }
    response.into()
}
