//! Loads the model of `--model local:NAME`, and shows on stderr how its first load advances.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use depute::{Loading, LocalModel, LocalModelError};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::runtime::Handle;

use crate::print;

/// Several roles can name one model, whose weights should be in memory once.
static LOADED: Mutex<BTreeMap<String, LocalModel>> = Mutex::new(BTreeMap::new());

pub(crate) fn load(source: &str) -> Result<LocalModel, LocalModelError> {
    let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(model) = loaded.get(source) {
        return Ok(model.clone());
    }
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}").expect("the template is valid");
    let bar = ProgressBar::no_length().with_style(style);
    let shown = bar.clone();
    let loading = LocalModel::builder(source).on_progress(move |loading| show(&shown, loading)).load();
    // No run has started, so there is nothing for this thread to do but wait.
    let model = tokio::task::block_in_place(|| Handle::current().block_on(loading));
    bar.finish_and_clear();
    Ok(loaded.entry(source.to_owned()).or_insert(model?).clone())
}

fn show(bar: &ProgressBar, Loading { step, done, total, .. }: Loading) {
    if bar.message() != step {
        // Where stderr is no terminal there is no bar, and a line for each step explains the wait.
        if bar.is_hidden() {
            print::note(&step);
        }
        bar.set_message(step);
    }
    bar.update(|state| {
        state.set_len(total);
        state.set_pos(done);
    });
}
