//! `limn serve`: a JSON API over one model, and pages to try it, to review cleaned captions and to rate two models.
//!
//! Connections are handled on a thread of their own. The caller's thread runs the model, on whatever has queued up.

#![warn(missing_docs)]

mod api;
mod failure;
mod guard;
mod ledger;
mod pages;
mod queue;
mod rating;
mod review;

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;

use axum::{Router, middleware};
use limn::pipeline::Desk;
use limn::{Context, Error, Result};
use limn_data::ImageReader;

use self::guard::Hosts;
use self::queue::Inbox;
use self::rating::Rating;
use self::review::Review;

/// What is served, and to whom.
pub struct Settings {
    /// Port 0 is any free one.
    pub address: SocketAddr,
    /// Names, beside `localhost` and the server's own address, by which it may be reached.
    pub allowed_hosts: Vec<String>,
    /// Requests that may be waiting or at work. More get a 429.
    pub queue: usize,
    /// The JSON lines that `limn clean` wrote, and the new manifest to write.
    pub review: Option<(PathBuf, PathBuf)>,
    /// Two sources of captions for the same images, and the file that keeps the ratings.
    pub rate: Option<([PathBuf; 2], PathBuf)>,
}

/// A server that is listening.
pub struct Server {
    address: SocketAddr,
    desk: Desk,
    inbox: Inbox,
}

impl Server {
    /// Reads the files and starts to accept connections. Requests for the model wait for [`Self::run`].
    pub fn start(context: &Context, desk: Desk, settings: Settings) -> Result<Self> {
        let Settings { address, allowed_hosts, queue, review, rate } = settings;
        let review = review.map(|(cleaned, out)| Review::open(&cleaned, out)).transpose()?;
        let rating = rate.map(|(sources, out)| Rating::open(context, &sources, out)).transpose()?;
        let refuse =
            |error| Error::Input(format!("cannot listen on {address}: {error}; choose another --port or --host"));
        let listener = TcpListener::bind(address).map_err(refuse)?;
        let address = listener.set_nonblocking(true).and_then(|()| listener.local_addr()).map_err(refuse)?;

        let ((queue, inbox), images) = (queue::new(queue), Arc::new(ImageReader::new(context.cache_dir.clone())));
        let mut routes = Router::new().merge(pages::routes()).merge(api::routes(desk.captioner(), queue));
        routes = routes.merge(review.map(|review| review.routes(images.clone())).unwrap_or_default());
        routes = routes.merge(rating.map(|rating| rating.routes(images)).unwrap_or_default());
        let hosts = Arc::new(Hosts { address, names: allowed_hosts });
        let routes = routes
            .fallback(async || failure::no_such_thing())
            .layer(middleware::from_fn_with_state(hosts, guard::guard));

        let mut runtime = tokio::runtime::Builder::new_current_thread();
        // Each of those threads may be decoding a photo.
        let runtime = runtime.max_blocking_threads(4).enable_all().build().map_err(refuse)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) }).map_err(refuse)?;
        std::thread::spawn(move || runtime.block_on(axum::serve(listener, routes).into_future()));
        Ok(Self { address, desk, inbox })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Answers until the process ends.
    pub fn run(mut self, context: &Context) -> Result<()> {
        self.inbox.work(context, &mut self.desk);
        Err(Error::Input("the server's connections have stopped".into()))
    }
}
