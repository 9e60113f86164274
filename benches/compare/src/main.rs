//! Measures depute beside other delegation runtimes.
//!
//! `catalog` lists the measurements. Each is one of the `jobs`, done by each of the `contestants` with the same
//! `script` for a model. `race` takes the samples, and `results` and `chart` show them.
//! `useful` has a table of its own, of what a budget buys.

mod catalog;
mod chart;
mod contestants;
mod jobs;
mod process;
mod race;
mod results;
mod script;
mod useful;

use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use crate::catalog::{MEASUREMENTS, Measurement};
use crate::contestants::Name;

const USAGE: &str = "\
usage: compare [--json] [--chart FILE] [--only KEY]...
       compare measure KEY CONTESTANT [SIZE]
       compare useful

  --json        Print JSON in place of the table
  --chart FILE  Also draw the figures as SVG
  --only KEY    Take only this measurement; may be repeated
  measure       Take one sample in this process, with no time limit, as for a profiler
  useful        Print only the table of useful work, which takes seconds

CONTESTANT is depute, runifold, rig or floor.
DEPUTE_BIN names a depute binary to measure, in place of the one that cargo builds.";

const WORKER_THREADS: usize = 2;

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
        ["-h" | "--help"] => {
            println!("{USAGE}\n\nKEY, its default SIZE, and what it measures:");
            for Measurement { key, size, about, .. } in MEASUREMENTS {
                println!("  {key:<20}{size:>7}  {about}");
            }
            Ok(())
        }
        ["measure", key, contestant] => measure(key, contestant, None),
        ["measure", key, contestant, size] => measure(key, contestant, Some(size)),
        ["useful"] => useful::table().map(|table| print!("{table}")),
        // The pool's job starts its workers so.
        ["work", url] => jobs::pool::work(url),
        flags => compare(flags),
    }
}

fn measure(key: &str, contestant: &str, size: Option<&str>) -> Result<()> {
    let (measurement, name) = (catalog::find(key)?, Name::parse(contestant)?);
    ensure!(measurement.contestants.contains(&name), "{name} has no part in {key}");
    let size = size.map_or(Ok(measurement.size), str::parse).ok().filter(|&size| size > 0);
    let size = size.context("SIZE must be a whole number above 0")?;
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(WORKER_THREADS).enable_all().build()?;
    // Spawned, so that the main thread is no third worker.
    let figure = runtime.block_on(runtime.spawn((measurement.job)(name, size)))??;
    println!("{figure}");
    runtime.shutdown_background();
    Ok(())
}

fn compare(flags: &[&str]) -> Result<()> {
    let (mut json, mut chart, mut only) = (false, None, Vec::new());
    let mut flags = flags.iter().copied();
    while let Some(flag) = flags.next() {
        match flag {
            "--json" => json = true,
            "--chart" => chart = Some(flags.next().context("--chart needs a file")?),
            "--only" => only.push(catalog::find(flags.next().context("--only needs a key")?)?.key),
            _ => bail!("`{flag}` is not expected here\n\n{USAGE}"),
        }
    }
    let chosen = MEASUREMENTS.iter().filter(|measurement| only.is_empty() || only.contains(&measurement.key));
    let rows = race::run(chosen)?;
    println!("{}", if json { results::json(&rows) } else { results::table(&rows) });
    if !json && only.is_empty() {
        print!("\n{}", useful::table()?);
    }
    eprintln!("{}", results::NOTES);
    if let Some(file) = chart {
        fs::write(file, chart::draw(&rows)).with_context(|| format!("cannot write the chart to {file}"))?;
    }
    Ok(())
}
