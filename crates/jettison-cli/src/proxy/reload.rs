//! Keeping a running proxy in step with its files.

use std::path::PathBuf;

use jettison::policy::Policy;

use super::server::Proxy;
use super::source::{Args, fingerprint};

pub struct Reloader<'a> {
    args: &'a Args,
    files: Vec<PathBuf>,
    /// What the files held when they were last loaded, and when they were last looked at.
    loaded: u64,
    seen: u64,
}

impl<'a> Reloader<'a> {
    pub fn new(args: &'a Args, policy: &Policy) -> Self {
        let files = args.files(policy);
        let loaded = fingerprint(&files);
        Self { args, files, loaded, seen: loaded }
    }

    /// Reloads once the files have changed and then held still, so that a half-written one is not applied.
    pub fn check(&mut self, proxy: &Proxy) {
        let before = std::mem::replace(&mut self.seen, fingerprint(&self.files));
        if self.seen != self.loaded && self.seen == before {
            self.reload(proxy);
        }
    }

    pub fn reload(&mut self, proxy: &Proxy) {
        self.loaded = fingerprint(&self.files);
        let reloaded = self.args.policy().and_then(|policy| {
            // Watched even if the policy fails, since it may name a file that is about to appear.
            if self.args.files(&policy) != self.files {
                *self = Self::new(self.args, &policy);
            }
            proxy.reload(&policy)
        });
        match reloaded {
            Ok(()) => tracing::info!("configuration reloaded"),
            Err(error) => {
                tracing::error!(error = format!("{error:#}"), "reload failed: the old configuration stays")
            }
        }
    }
}
