//! The token in force in this transaction. `sql/install/79_token_rights.sql` lists what each kind may use.
//!
//! It is no setting, because a savepoint's rollback or a `SET` would then take it away.

mod calls;
mod confinement;
mod rate;
mod rights;

use crate::invalid::quoted;
use crate::postgres::error::{Error, Result, code};
use crate::postgres::{gate, process};
use pgrx::guc::{GucContext, GucFlags, GucRegistry, GucSetting};
use std::cell::RefCell;
use std::rc::Rc;

static MAX_TENANT_ENDPOINTS: GucSetting<i32> = GucSetting::<i32>::new(100);
static MAX_TENANT_RATE: GucSetting<i32> = GucSetting::<i32>::new(120);

/// The default, which has no id and no rights, stands for one that was refused.
#[derive(Default)]
struct Token {
    id: Option<String>,
    /// `None` for an operator's.
    account: Option<String>,
    access: String,
}

thread_local! {
    static IN_FORCE: RefCell<Option<Rc<Token>>> = const { RefCell::new(None) };
}

/// Must come before anything else that loading does, since it may refuse the load.
pub fn start() -> Result<()> {
    if !process::is_preloading() {
        confinement::refuse_unwatched_client()?;
    }
    gate::install(confinement::KEEPER);
    let define = |name, description, setting, most| {
        GucRegistry::define_int_guc(name, description, c"", setting, 1, most, GucContext::Sighup, GucFlags::default());
    };
    define(
        c"webhooks.max_tenant_endpoints",
        c"Endpoints that an account's tokens may make.",
        &MAX_TENANT_ENDPOINTS,
        i32::MAX,
    );
    define(c"webhooks.max_tenant_rate", c"Tests and edits a minute by an account's tokens.", &MAX_TENANT_RATE, 60_000);
    Ok(())
}

pub fn transaction_ended() {
    IN_FORCE.set(None);
    gate::confine(false);
    confinement::transaction_ended();
}

fn in_force() -> Option<Rc<Token>> {
    IN_FORCE.with_borrow(Clone::clone)
}

/// Under an account's token no other account exists.
pub fn check_account(account: &str) -> Result<()> {
    match in_force().as_ref().and_then(|token| token.account.as_deref()) {
        Some(own) if own != account => {
            Err(Error::new(code::UNDEFINED_OBJECT, format!("account {} does not exist", quoted(account)))
                .detail(format!("The token is for account {}.", quoted(own)))
                .parameter("account"))
        }
        _ => Ok(()),
    }
}

/// Before the URL is looked at, so that the answer says nothing of the operator's network.
pub fn check_internal(internal: bool) -> Result<()> {
    if internal && in_force().is_some_and(|token| token.account.is_some()) {
        return Err(Error::new(code::INSUFFICIENT_PRIVILEGE, "an account's token may not make an internal endpoint")
            .parameter("internal"));
    }
    Ok(())
}

fn preload_needed() -> Error {
    Error::new(code::WRONG_STATE, "tokens need the webhooks library to be preloaded")
        .hint("Add webhooks to shared_preload_libraries, and restart the server.")
}
