//! The layer as middleware for reqwest.

use std::pin::pin;

use bytes::Bytes;
use http::Extensions;
use jettison_core::client::{Advice, Cause, Reply};
use reqwest::{Body, Request, Response, ResponseBuilderExt, Url};
use reqwest_middleware::{ClientWithMiddleware, Error, Middleware, Next};

use super::calling::Calling;
use super::{AnswerBody, CallBody, ClientLayer, answer, verdict};
use crate::routes;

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
        let route = || routes::shape_of(&method, url.path());
        let mut calling = Calling::new(self.link(url.authority()), &method, request.headers(), extensions);
        if let Some(body) = request.body_mut().take_if(|body| body.as_bytes().is_none()) {
            let body = CallBody::streamed(Bytes::new(), None, body);
            body.upload().into_iter().for_each(|upload| calling.follow(upload));
            *request.body_mut() = Some(Body::wrap(body));
        }
        loop {
            let spare = calling.may_repeat().then(|| request.try_clone()).flatten();
            if let Err(refusal) = calling.begin(request.headers_mut(), route) {
                return Ok(own_response(calling.held_back(refusal), url.clone()));
            }
            let result = calling.in_time(pin!(next.clone().run(request, extensions))).await;
            let reply = result.as_ref().map_or_else(|lapse| *lapse, |result| judge(result, &url));
            let Some((pause, spare)) = calling.end(reply, route).zip(spare) else {
                return match result {
                    Ok(result) => result.map(|response| conclude(&calling, response)),
                    Err(_) => Ok(own_response(calling.unanswered(), url.clone())),
                };
            };
            drop(result);
            request = spare;
            calling.pause(pause).await;
        }
    }
}

fn conclude(calling: &Calling, mut response: Response) -> Response {
    calling.conclude(response.headers_mut());
    if !answer::may_last(response.content_length()) {
        return response;
    }
    let url = response.url().clone();
    with_url(
        http::Response::from(response)
            .map(|body| Body::wrap(AnswerBody::relayed(body, Some(calling.stream())))),
        url,
    )
}

fn judge(result: &Result<Response, Error>, url: &Url) -> Reply {
    match result {
        Ok(response) => match verdict::of_head(response.status(), response.headers()) {
            // The request that was redirected may have done work.
            refused @ Reply::Refused(_) if !is_same_target(response.url(), url) => {
                Reply::Relayed(refused.setback().map_or(Cause::Failure, |setback| setback.cause))
            }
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
    with_url(response.map(|text| text.unwrap_or_default().into()), url)
}

fn with_url(mut response: http::Response<Body>, url: Url) -> Response {
    // This is the only way to give a response its URL.
    if let Some(with_url) = http::Response::builder().url(url).extensions_mut() {
        response.extensions_mut().extend(std::mem::take(with_url));
    }
    response.into()
}
