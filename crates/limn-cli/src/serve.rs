//! `limn serve`. Doc comments here are the help text.

use std::net::IpAddr;
use std::path::PathBuf;

use clap::Args;
use limn::pipeline::Desk;
use limn::{Context, Event, Result};
use limn_serve::{Server, Settings};
use serde_json::json;

use crate::options::ModelArgs;
use crate::output::{Output, expect_other};

#[derive(Args)]
pub struct ServeArgs {
    /// A folder that `limn train` or `limn finetune` wrote
    run: PathBuf,
    #[command(flatten)]
    model: ModelArgs,
    /// The address to listen on. There is no login: whoever can reach it can use it
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    host: IpAddr,
    /// 0 is any free port
    #[arg(long, value_name = "N", default_value_t = 8321)]
    port: u16,
    /// Accept requests for this host name too
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// Requests that may be waiting; more get a 429
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..))]
    queue: u16,
    /// The JSON lines of `limn clean`, to go through at /review
    #[arg(long, value_name = "FILE", requires = "out")]
    review: Option<PathBuf>,
    /// The reviewed manifest, which is saved after each decision and taken up again
    #[arg(long, value_name = "FILE", requires = "review")]
    out: Option<PathBuf>,
    /// Two models' captions for the same images, to rate blind at /rate
    #[arg(long, value_name = "SRC", num_args = 2, action = clap::ArgAction::Set, requires = "ratings")]
    rate: Vec<PathBuf>,
    /// The ratings, which are saved and taken up in the same way
    #[arg(long, value_name = "FILE", requires = "rate")]
    ratings: Option<PathBuf>,
}

pub fn serve(context: &Context, stdout: &mut Output, args: ServeArgs) -> Result<()> {
    let ServeArgs { run, model, host, port, allow_host, queue, review, out, rate, ratings } = args;
    let inputs = Vec::from_iter(review.iter().chain(&rate).cloned());
    out.iter().chain(&ratings).try_for_each(|out| expect_other(out, &inputs))?;
    let (address, rate) = ((host, port).into(), rate.try_into().ok().zip(ratings));
    let settings = Settings { address, allowed_hosts: allow_host, queue: queue.into(), review: review.zip(out), rate };
    let server = Server::start(context, Desk::open(context, model.open(&run)?)?, settings)?;
    if !host.is_loopback() {
        (context.observer)(Event::Note(format!("there is no login: anyone who can reach {host} can use this server")));
    }
    let url = format!("http://{}", server.address());
    stdout.write(&json!({ "url": url }), |_| format!("serving at {url}"))?;
    server.run(context)
}
