// An example may use these values without making them. Its types and functions come from `examples.rs`.

use crate::*;

async fn example(
    (app, address, service): (Router, std::net::SocketAddr, Service),
    (layer, gate, newer): (ServerLayer, jettison::Gate, jettison::Policy),
    (client_layer, channel): (jettison::ClientLayer, tonic::transport::Channel),
    (hyper_client, http): (HyperClient, reqwest_middleware::ClientWithMiddleware),
    (sender, receiver): (jettison::buffer::Sender<Event>, jettison::buffer::Receiver<Event>),
    (event, audit, job): (Event, Event, Event),
    (rows, pool): (Vec<Row>, Pool),
) -> Result<(), Box<dyn std::error::Error>> {
    // The example goes here.
    Ok(())
}
