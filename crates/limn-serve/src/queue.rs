//! The bounded queue between connections and the model, which takes whatever is waiting as one batch.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};

use axum::body::Bytes;
use axum::http::StatusCode;
use limn::pipeline::{Desk, Errand, Reply};
use limn::{Context, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::failure::Failure;

/// More are no faster, and would keep the first waiting.
const MOST_AT_ONCE: usize = 64;

struct Order {
    image: Bytes,
    errand: Errand,
    reply: oneshot::Sender<Result<Vec<Reply>>>,
    /// It goes with the order, so that a client who leaves does not free room that is still taken.
    _place: OwnedSemaphorePermit,
}

pub struct Queue {
    places: Arc<Semaphore>,
    orders: mpsc::Sender<Order>,
}

pub struct Inbox(mpsc::Receiver<Order>);

pub fn new(length: usize) -> (Queue, Inbox) {
    let (orders, inbox) = mpsc::channel();
    (Queue { places: Arc::new(Semaphore::new(length)), orders }, Inbox(inbox))
}

impl Queue {
    /// Taken before a body is kept, so that bodies are bounded too.
    pub fn reserve(&self) -> Result<OwnedSemaphorePermit, Failure> {
        let full = |_| Failure(StatusCode::TOO_MANY_REQUESTS, "the queue is full; try again shortly".into());
        self.places.clone().try_acquire_owned().map_err(full)
    }

    pub async fn submit(
        &self,
        place: OwnedSemaphorePermit,
        image: Bytes,
        errand: Errand,
    ) -> Result<Vec<Reply>, Failure> {
        let (reply, replied) = oneshot::channel();
        self.orders.send(Order { image, errand, reply, _place: place }).map_err(Failure::ours)?;
        Ok(replied.await.map_err(|_| Failure::ours("the model failed on this request"))??)
    }
}

impl Inbox {
    pub fn work(&self, context: &Context, desk: &mut Desk) {
        while let Ok(first) = self.0.recv() {
            let waiting = [first].into_iter().chain(self.0.try_iter()).filter(|order| !order.reply.is_closed());
            let batch: Vec<Order> = waiting.take(MOST_AT_ONCE).collect();
            let orders: Vec<_> = batch.iter().map(|order| (&order.image[..], &order.errand)).collect();
            // A bug fails one batch, whose clients are told so, and not the server.
            let results = catch_unwind(AssertUnwindSafe(|| desk.work(context, &orders))).unwrap_or_default();
            for (Order { reply, _place: place, .. }, result) in batch.into_iter().zip(results) {
                drop(place);
                let _ = reply.send(result);
            }
        }
    }
}
