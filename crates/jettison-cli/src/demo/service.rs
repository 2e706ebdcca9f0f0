//! An HTTP service with a pool of workers. Like most, it finishes work whose caller has left.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::Response;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

pub const WORKERS: usize = 8;
/// The mean. Requests take from half of this to half as much again.
pub const SERVICE_TIME: Duration = Duration::from_millis(40);

/// Serves until the runtime is dropped.
pub async fn start(address: SocketAddr) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind(address).await?;
    let address = listener.local_addr()?;
    let workers = Arc::new(Semaphore::new(WORKERS));
    let mut random = fastrand::Rng::with_seed(1);
    tokio::spawn(async move {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(SERVICE_TIME).await;
                continue;
            };
            let (workers, random) = (workers.clone(), parking_lot::Mutex::new(random.fork()));
            let handler = service_fn(move |_| {
                tokio::spawn(work(workers.clone(), SERVICE_TIME.mul_f64(0.5 + random.lock().f64())))
            });
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), handler));
        }
    });
    Ok(address)
}

async fn work(workers: Arc<Semaphore>, takes: Duration) -> Response<String> {
    let _worker = workers.acquire().await;
    tokio::time::sleep(takes).await;
    Response::new("done".into())
}
