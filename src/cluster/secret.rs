//! The secret that a coordinator and its workers share.

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use subtle::ConstantTimeEq;
use tonic::codegen::http::header::AUTHORIZATION;
use tonic::codegen::http::{HeaderMap, HeaderValue};
use tonic::{Request, Status};

use crate::error::{Error, Result};

/// A worker answers any number of guesses, so the secret itself must withstand them.
const LEAST_BYTES: usize = 16;

/// It goes in a header of every request, which must stay within HTTP/2's limit.
const MOST_BYTES: usize = 4096;

/// It cannot be printed.
#[derive(Clone)]
pub(crate) struct Secret(HeaderValue);

impl Secret {
    /// White space at either end is no part of it.
    pub fn read(path: &Path) -> Result<Self> {
        let invalid = |why: String| {
            Error::Invalid(format!("cannot use the secret in {}: {why}", path.display()))
        };
        let contents = std::fs::read(path).map_err(|error| invalid(error.to_string()))?;
        let secret = contents.trim_ascii();
        if !(LEAST_BYTES..=MOST_BYTES).contains(&secret.len()) {
            return Err(invalid(format!(
                "it must have {LEAST_BYTES} to {MOST_BYTES} bytes; make one with `openssl rand -hex 32`"
            )));
        }
        let header = HeaderValue::try_from(format!("Bearer {}", BASE64_STANDARD.encode(secret)));
        let mut header = header.map_err(|error| invalid(error.to_string()))?;
        header.set_sensitive(true);
        Ok(Self(header))
    }

    pub(super) fn add_to(&self, headers: &mut HeaderMap) {
        headers.insert(AUTHORIZATION, self.0.clone());
    }

    pub(super) fn check(&self, request: &Request<()>) -> Result<(), Status> {
        let given = request.metadata().get(AUTHORIZATION.as_str());
        match given.is_some_and(|given| given.as_bytes().ct_eq(self.0.as_bytes()).into()) {
            true => Ok(()),
            false => Err(Status::unauthenticated("the secret is wrong or missing")),
        }
    }
}
