//! Where the policy comes from: a file, with flags laid over it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::SocketAddr;
use std::path::PathBuf;

use jettison::policy::{Network, Policy, Upstream, parse_address};

/// Flags of `jettison proxy`.
#[derive(clap::Args)]
pub struct Args {
    /// Where to accept requests, such as 127.0.0.1:8080
    #[arg(long, value_name = "ADDR", value_parser = parse_address, required_unless_present = "config")]
    listen: Option<SocketAddr>,
    /// The service to protect, such as http://127.0.0.1:3000
    #[arg(long, value_name = "URL", required_unless_present = "config")]
    upstream: Option<Upstream>,
    /// Believe the labels of callers in this range; may be repeated [default: nobody]
    #[arg(long, value_name = "CIDR")]
    trust: Vec<Network>,
    /// Where to serve /status, /ready and /metrics [default: 127.0.0.1:9901, if it is free]
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    admin: Option<SocketAddr>,
    /// Forward everything, and only count what would have been refused
    #[arg(long)]
    shadow: bool,
    /// A TOML policy, reloaded when it changes or on SIGHUP; flags override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Args {
    /// Reads the policy as it stands now.
    pub(super) fn policy(&self) -> anyhow::Result<Policy> {
        let mut policy =
            self.config.as_ref().map(jettison::policy_file::load).transpose()?.unwrap_or_default();
        policy.listen = self.listen.or(policy.listen);
        policy.admin = self.admin.or(policy.admin);
        policy.upstream = self.upstream.clone().or(policy.upstream);
        policy.shadow |= self.shadow;
        if !self.trust.is_empty() {
            policy.trust.clone_from(&self.trust);
        }
        if let Some(mistake) = policy.validate().into_iter().next() {
            return Err(mistake.into());
        }
        Ok(policy)
    }

    /// The configuration file, and the files that `policy` names.
    pub(super) fn files(&self, policy: &Policy) -> Vec<PathBuf> {
        let identity = policy.tls.iter().flat_map(|tls| [&tls.cert, &tls.key]);
        self.config.iter().chain(identity).chain(&policy.upstream_tls.ca).cloned().collect()
    }
}

/// A digest of what the files hold. Reading by path follows swapped symlinks, as in a Kubernetes ConfigMap,
/// which modification times and inotify miss.
pub fn fingerprint(files: &[PathBuf]) -> u64 {
    let mut hasher = DefaultHasher::new();
    for file in files {
        std::fs::read(file).ok().hash(&mut hasher);
    }
    hasher.finish()
}
