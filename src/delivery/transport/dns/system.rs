//! One lookup as the system has it configured: the hosts file, then its name servers in their order.
//!
//! The C library's resolver would need a thread for each stalled name, and tells no record's lifetime.

use super::super::failure::{Failure, is_shortage};
use super::super::race::first_success;
use super::{Addresses, shown, timed_out};
use hickory_resolver::config::{LookupIpStrategy, NameServerConfig, ResolveHosts, ResolverConfig, ResolverOpts};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::net::{DnsError, NetError};
use hickory_resolver::proto::op::Query;
use hickory_resolver::proto::rr::{Name, RecordType};
use hickory_resolver::system_conf::parse_resolv_conf;
use hickory_resolver::{Hosts, Resolver};
use std::fmt::Display;
use std::fs;
use std::io::ErrorKind;
use std::net::IpAddr;
use std::time::{Duration, Instant, SystemTime};

const FILES: [&str; 2] = ["/etc/hosts", "/etc/resolv.conf"];
/// What the C library assumes when the file names no server.
const LOCAL_SERVER: &str = "nameserver 127.0.0.1";
const HEAD_START: Duration = Duration::from_millis(500);
/// Less than a whole lookup gets, so that one family's addresses are used if the other's never come.
const QUERY_TIMEOUT: Duration = Duration::from_secs(4);

type Answer = Result<(Addresses, Instant), Failure>;

pub struct System {
    modified: [Option<SystemTime>; 2],
    hosts: Hosts,
    config: ResolverConfig,
    options: ResolverOpts,
}

impl System {
    pub fn read() -> Result<Self, Failure> {
        let modified = modification_times();
        let [hosts_text, config_text] = FILES.map(|path| match fs::read(path) {
            Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
            Err(error) if is_shortage(&error) => Err(Failure::OutOfResources),
            Err(error) => Err(unreadable(path, &error)),
        });
        let mut hosts = Hosts::default();
        hosts.read_hosts_conf(hosts_text?.as_bytes()).expect("it is text in memory");
        let config_text = config_text?;
        let (config, mut options) = parse_resolv_conf(&config_text)
            .or_else(|_| parse_resolv_conf(format!("{config_text}\n{LOCAL_SERVER}")))
            .map_err(|error| unreadable(FILES[1], &error))?;
        (options.timeout, options.attempts, options.cache_size) = (QUERY_TIMEOUT, 0, 0);
        (options.ip_strategy, options.use_hosts_file) = (LookupIpStrategy::Ipv4AndIpv6, ResolveHosts::Never);
        Ok(Self { modified, hosts, config, options })
    }

    pub fn is_current(&self) -> bool {
        self.modified == modification_times()
    }

    /// Later servers stand in for a silent first one. Only the first can end the search by denying
    /// the name, since it may know names that they do not.
    pub async fn look_up(&self, text: &str) -> Answer {
        let name =
            Name::from_ascii(text).map_err(|_| Failure::Unresolved(format!("{} is not a valid name", shown(text))))?;
        let listed = self.in_hosts_file(&name);
        if !listed.is_empty() {
            return Ok((listed.into(), Instant::now()));
        }
        let mut tries = Vec::new();
        for (index, server) in self.config.name_servers().iter().enumerate() {
            let name = name.clone();
            tries.push(async move {
                match self.ask(server, name).await {
                    Ok(answer) => Ok(Ok(answer)),
                    Err(error) if index == 0 && error.is_no_records_found() => Ok(Err(explain(text, &error))),
                    Err(error) => Err(explain(text, &error)),
                }
            });
        }
        first_success(tries, HEAD_START).await.map_err(|failure| match failure {
            Failure::NoRoute => Failure::Local("this server can reach none of its name servers".into()),
            other => other,
        })?
    }

    fn in_hosts_file(&self, name: &Name) -> Vec<IpAddr> {
        let lookups = [RecordType::A, RecordType::AAAA]
            .map(|kind| self.hosts.lookup_static_host(&Query::query(name.clone(), kind)));
        lookups
            .iter()
            .flatten()
            .flat_map(|lookup| lookup.answers())
            .filter_map(|record| record.data.ip_addr())
            .collect()
    }

    /// A resolver of its own, because a shared one limits the queries in flight, and stalled names would fill it.
    async fn ask(&self, server: &NameServerConfig, name: Name) -> Result<(Addresses, Instant), NetError> {
        // A search list replaces the machine's own domain.
        let domain = self.config.domain().filter(|_| self.config.search().is_empty()).cloned();
        let config = ResolverConfig::from_parts(domain, self.config.search().into(), vec![server.clone()]);
        let builder = Resolver::builder_with_config(config, TokioRuntimeProvider::default());
        let found = builder.with_options(self.options.clone()).build()?.lookup_ip(name).await?;
        let addresses: Addresses = found.iter().collect();
        if addresses.is_empty() { Err("no address".into()) } else { Ok((addresses, found.valid_until())) }
    }
}

fn modification_times() -> [Option<SystemTime>; 2] {
    FILES.map(|path| fs::metadata(path).and_then(|metadata| metadata.modified()).ok())
}

fn explain(name: &str, error: &NetError) -> Failure {
    let why = match error {
        NetError::Timeout => return timed_out(name),
        NetError::Io(error) => return if is_shortage(error) { Failure::OutOfResources } else { Failure::NoRoute },
        error if error.is_nx_domain() => "there is no such name".into(),
        NetError::Dns(DnsError::NoRecordsFound(_)) => "it has no address".into(),
        NetError::Dns(DnsError::ResponseCode(code)) => format!("the name server answered \"{code}\""),
        _ => "the name server gave no usable answer".to_owned(),
    };
    Failure::Unresolved(format!("could not resolve {}: {why}", shown(name)))
}

fn unreadable(path: &str, why: &dyn Display) -> Failure {
    Failure::Local(format!("this server could not read {path}: {why}"))
}
