//! Puts a request in the form that its target takes. Pure, and the same at every step, so that prefixes stay stable.

pub mod images;
mod takes;

pub use self::takes::{Api, Takes};
use crate::seam::{Failure, Request};

/// The request less the options that its target ignores, so that a change of one of those costs no rebuild.
pub fn fit(request: &Request, takes: &Takes) -> Result<Request, Failure> {
    if let Some(limits) = takes
        .images
        .as_ref()
        .filter(|_| request.options.fitted_images == Some(true))
    {
        images::check(request, limits)?;
    }
    let mut fitted = request.clone();
    let options = &mut fitted.options;
    options.temperature.take_if(|_| !takes.temperature);
    options.max_tokens.take_if(|_| !takes.max_tokens);
    options.cwd.take_if(|_| !takes.cwd);
    Ok(fitted)
}
