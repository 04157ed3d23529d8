//! `spectuner_mpi._core`: the library's functions, in types that Python can hold. `_core.pyi` has their signatures.

mod bridge;
mod data;
mod fitting;
mod messages;

use bridge::{Handle, Module};
use pyo3::prelude::*;
use spectuner_mpi::{Watcher, cli, cores};
use std::ffi::OsString;
use std::path::PathBuf;

fn define(module: &Module) -> PyResult<()> {
    module.0.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.long(c"main", |(args,): (Vec<OsString>,)| Ok(cli::status_of(args)))?;
    module.long(c"execute", |(args,): (Vec<OsString>,)| cli::embedded::execute(&args))?;
    module.long(c"write_example", |(folder, force): (PathBuf, bool)| cli::embedded::write_example(&folder, force))?;
    module.long(c"set_threads", |(count,): (Option<usize>,)| {
        cores::set_threads(count.unwrap_or_else(cores::usable_cpus));
        Ok(())
    })?;

    module.constant(c"watcher", || Handle::new(Watcher::default()))?;
    module.constant(c"messages", messages::take)?;
    module.short(c"watch", |py, (watcher, work): (Handle<Watcher>, Py<PyAny>)| {
        messages::collect();
        watcher.0.watch(|| work.call0(py))
    })?;
    module.short(c"progress", |_, (watcher,): (Handle<Watcher>,)| Ok(watcher.0.progress()))?;
    module.short(c"stop", |_, (watcher,): (Handle<Watcher>,)| {
        watcher.0.stop();
        Ok(())
    })?;
    data::define(module)?;
    fitting::define(module)
}
