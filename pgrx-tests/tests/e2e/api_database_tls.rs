//! The program's TLS to the database.

use std::net::IpAddr;

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType, IsCa, KeyIdMethod,
    KeyPair, RevokedCertParams, date_time_ymd,
};
use tempfile::TempDir;
use webhooks_e2e::certificates::Identity;
use webhooks_e2e::certificates::openssl::{self, P256};
use webhooks_e2e::process::free_port;
use webhooks_e2e::server::Server;
use webhooks_e2e::{Certificate, Cluster, certificates, network, sandbox};

const REFUSED: &str = "";
const PLAIN: &str = "f|NULL";
const ENCRYPTED: &str = "t|NULL";

struct Database {
    cluster: Cluster,
    address: IpAddr,
    files: TempDir,
}

fn write(files: &TempDir, name: &str, pem: &str) -> String {
    sandbox::write_private(&files.path().join(name), pem);
    files.path().join(name).display().to_string()
}

impl Database {
    fn start(identity: &Identity, clients_authority: &str) -> Self {
        // The harness keeps the port, so the server gets an address of its own.
        let (files, address) = (sandbox::scratch_dir(), network::private_address().into());
        let own = write(&files, "own.pem", &identity.in_one_file());
        let cluster = Cluster::builder()
            .setting("listen_addresses", &format!("{address}"))
            .setting("ssl", "on")
            .setting("ssl_cert_file", &own)
            .setting("ssl_key_file", &own)
            .setting("ssl_ca_file", &write(&files, "clients.pem", clients_authority))
            .start();
        Self { cluster, address, files }
    }

    /// Whether the connection is encrypted, and the name in the client's certificate.
    #[track_caller]
    fn assert_connects(&self, host: &str, parameters: &str, expected: &str) {
        let (label, address) = (free_port(), self.address);
        let server = Server::with_url(
            &format!("postgres://postgres@{host}/postgres?hostaddr={address}&application_name={label}&{parameters}"),
            &[],
        );
        let is_healthy = server.client("").get("/healthz").status == 200;
        let used = self.cluster.connect().lines(&format!(
            "SELECT DISTINCT ssl, client_dn FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = '{label}'"
        ));
        assert_eq!(
            (is_healthy, &*used.concat()),
            (expected != REFUSED, expected),
            "{host} {parameters}: {}",
            server.log()
        );
    }
}

#[test]
fn sslmode_means_what_it_does_to_libpq() {
    let database = Database::start(&Certificate::Valid.issue(&["localhost"]), &certificates::ca_pem());
    let foreign = write(&database.files, "foreign.pem", &Certificate::Untrusted.issue(&["a"]).chain_pem);
    let ca = certificates::ca_file();
    for (host, parameters, expected) in [
        ("wrong.example.com", "sslmode=disable".to_owned(), PLAIN),
        ("wrong.example.com", "".into(), ENCRYPTED),
        ("wrong.example.com", "gssencmode=disable&target_session_attrs=primary&keepalives_count=3".into(), ENCRYPTED),
        ("wrong.example.com", "sslmode=require".into(), ENCRYPTED),
        ("wrong.example.com", format!("sslmode=require&sslrootcert={foreign}"), REFUSED),
        ("wrong.example.com", format!("sslmode=verify-ca&sslrootcert={ca}"), ENCRYPTED),
        ("wrong.example.com", format!("sslmode=verify-full&sslrootcert={ca}"), REFUSED),
        ("localhost", format!("sslmode=verify-full&sslrootcert={ca}"), ENCRYPTED),
        ("localhost", "sslmode=verify-full".into(), REFUSED),
    ] {
        database.assert_connects(host, &parameters, expected);
    }
}

#[test]
fn a_self_signed_certificate_is_verified_by_itself_and_its_common_name() {
    let [identity, other] = [(); 2].map(|()| openssl::self_signed("db.example.com", P256, &[]));
    let database = Database::start(&identity, &certificates::ca_pem());
    for (host, root, expected) in [
        ("DB.example.com", &identity, ENCRYPTED),
        ("wrong.example.com", &identity, REFUSED),
        ("db.example.com", &other, REFUSED),
    ] {
        let root = write(&database.files, "root.pem", &root.chain_pem);
        database.assert_connects(host, &format!("sslmode=verify-full&sslrootcert={root}"), expected);
    }
}

#[test]
fn certificates_of_version_1_serve_where_we_need_not_verify_them() {
    let authority = openssl::self_signed("Root", P256, &[]);
    let [server, client] = ["db.example.com", "console"].map(|name| openssl::issued_by(&authority, name, P256, 1));
    let database = Database::start(&server, &authority.chain_pem);
    database.assert_connects("db.example.com", "", ENCRYPTED);
    let client = write(&database.files, "client.pem", &client.in_one_file());
    database.assert_connects("db.example.com", &format!("sslcert={client}&sslkey={client}"), "t|/CN=console");
    let root = write(&database.files, "root.pem", &authority.chain_pem);
    database.assert_connects("db.example.com", &format!("sslmode=verify-ca&sslrootcert={root}"), REFUSED);
}

#[test]
fn an_issued_certificate_with_no_other_name_goes_by_its_common_name() {
    let (authority, files) = (openssl::self_signed("Root", P256, &[]), sandbox::scratch_dir());
    let root = write(&files, "root.pem", &authority.in_one_file());
    let issue = ["-CA", &root, "-config", "/dev/null", "-addext", "keyUsage=digitalSignature"];
    let database = Database::start(&openssl::self_signed("db.example.com", P256, &issue), &authority.chain_pem);
    for (host, expected) in [("db.example.com", ENCRYPTED), ("wrong.example.com", REFUSED)] {
        database.assert_connects(host, &format!("sslmode=verify-full&sslrootcert={root}"), expected);
    }
}

#[test]
fn a_revoked_certificate_and_a_root_that_may_not_issue_are_refused() {
    let key = KeyPair::generate().unwrap();
    let root = |change: fn(&mut CertificateParams)| {
        let mut root = CertificateParams::default();
        root.distinguished_name.push(DnType::CommonName, "Root");
        root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        change(&mut root);
        CertifiedIssuer::self_signed(root, &key).unwrap()
    };
    let (good, own_key, mut own) =
        (root(|_| ()), KeyPair::generate().unwrap(), CertificateParams::new(["db".into()]).unwrap());
    own.serial_number = Some(7.into());
    let identity =
        Identity { chain_pem: own.signed_by(&own_key, &good).unwrap().pem(), key_pem: own_key.serialize_pem() };
    let database = Database::start(&identity, &certificates::ca_pem());
    let revoking = |serial: u64| {
        let (this_update, next_update) = (date_time_ymd(2020, 1, 1), date_time_ymd(3000, 1, 1));
        let revoked = RevokedCertParams {
            serial_number: serial.into(),
            revocation_time: this_update,
            reason_code: None,
            invalidity_date: None,
        };
        let list = CertificateRevocationListParams {
            this_update,
            next_update,
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: vec![revoked],
            key_identifier_method: KeyIdMethod::Sha256,
        };
        write(&database.files, &format!("{serial}.crl"), &list.signed_by(&good).unwrap().pem().unwrap())
    };
    for (root, revocations, expected) in [
        (good.pem(), revoking(8), ENCRYPTED),
        (good.pem(), revoking(7), REFUSED),
        (root(|root| root.not_after = date_time_ymd(2020, 1, 1)).pem(), String::new(), REFUSED),
        (root(|root| root.is_ca = IsCa::ExplicitNoCa).pem(), String::new(), REFUSED),
    ] {
        let root = write(&database.files, "root.pem", &root);
        database.assert_connects("db", &format!("sslmode=verify-ca&sslrootcert={root}&sslcrl={revocations}"), expected);
    }
}

#[test]
fn a_demand_in_the_environment_is_met_or_refused() {
    let database = Database::start(&Certificate::Valid.issue(&["localhost"]), &certificates::ca_pem());
    database.cluster.set("ssl", "off");
    let url = format!("postgres://postgres@{}/postgres", database.address);
    for (variable, value, complaint) in
        [("PGGSSENCMODE", "require", "gssencmode"), ("PGREQUIREPEER", "postgres", "requirepeer")]
    {
        let output = sandbox::command("pg-webhooks")
            .args(["serve", "--database-url", &url])
            .env(variable, value)
            .output()
            .unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains(complaint), "{output:?}");
    }
    database.assert_connects("localhost", "", PLAIN);
    database.assert_connects("localhost", "requiressl=1", REFUSED);
}
