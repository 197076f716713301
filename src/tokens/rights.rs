//! What each kind of token may use, cached in the session.

use super::Token;
use crate::postgres::invalidation::Freshness;
use crate::postgres::privilege::as_extension;
use crate::postgres::{Oid, catalog};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Object {
    Function(Oid),
    Relation(Oid),
}

#[derive(Clone, Copy)]
pub struct Right {
    /// False for what only a listed view uses.
    pub is_listed: bool,
    pub has_rate: bool,
}

struct Rights {
    is_tenant: bool,
    access: String,
    freshness: Freshness,
    objects: FxHashMap<Object, Right>,
}

thread_local! {
    static CACHE: RefCell<Vec<Rc<Rights>>> = const { RefCell::new(Vec::new()) };
}

pub fn right_to(token: &Token, object: Object) -> Option<Right> {
    let is_tenant = token.account.is_some();
    let cached = CACHE.with_borrow_mut(|cache| {
        cache.retain(|rights| rights.freshness.is_fresh());
        cache.iter().find(|rights| rights.is_tenant == is_tenant && rights.access == token.access).cloned()
    });
    let rights = cached.unwrap_or_else(|| {
        let rights = Rc::new(load(is_tenant, &token.access));
        CACHE.with_borrow_mut(|cache| cache.push(rights.clone()));
        rights
    });
    rights.objects.get(&object).copied()
}

fn load(is_tenant: bool, access: &str) -> Rights {
    let freshness = Freshness::default();
    let objects = as_extension(|| {
        freshness.depend_on(catalog::internal_relation(c"token_right"));
        query!("token_rights").latest_rows(&[&is_tenant, &access], |row| {
            let kind = if row.next() { Object::Function } else { Object::Relation };
            (kind(row.next()), Right { is_listed: row.next(), has_rate: row.next() })
        })
    });
    Rights { is_tenant, access: access.to_owned(), freshness, objects: objects.into_iter().collect() }
}
