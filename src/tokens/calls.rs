//! `webhooks.use_token()`, and what SQL asks about the token in force.

use super::{IN_FORCE, Token, check_account, in_force, preload_needed};
use crate::board;
use crate::postgres::datum::{Bytes, Text};
use crate::postgres::error::{Error, Result, code};
use crate::postgres::gate;
use crate::postgres::privilege::as_extension;
use sha2::{Digest, Sha256};
use std::rc::Rc;

sql_functions! {
    fn use_token(token: Option<Text>, account: Option<Text>) -> Result<String> {
        if in_force().is_some_and(|token| token.id.is_some()) {
            return Err(Error::new(code::INVALID_AUTHORIZATION, "this transaction already has a token")
                .hint("Begin a new transaction for each token."));
        }
        // A caller that swallows one of the errors below is left with no rights, and not with its role's.
        IN_FORCE.set(Some(Rc::default()));
        gate::confine(true);
        if !board::exists() {
            return Err(preload_needed());
        }
        if gate::is_parallel() {
            return Err(Error::new(code::WRONG_STATE, "a token cannot be taken up during a parallel query"));
        }
        let digest = Bytes(Sha256::digest(token.unwrap_or_default().trim()).to_vec());
        let found = as_extension(|| {
            query!("token").latest_rows(&[&digest], |row| (row.next::<String>(), row.next(), row.next(), row.next()))
        });
        let refusal = |message| Error::new(code::INVALID_AUTHORIZATION, message).hint("Get a new token.").parameter("token");
        match found.into_iter().next() {
            None => Err(refusal("the token is wrong or has been revoked")),
            Some((_, _, _, true)) => Err(refusal("the token has expired")),
            Some((id, own_account, access, false)) => {
                IN_FORCE.set(Some(Rc::new(Token { id: Some(id.clone()), account: own_account, access })));
                account.map_or(Ok(()), |account| check_account(&account)).map(|()| id)
            }
        }
    }

    fn token_id() -> Result<Option<String>> {
        Ok(in_force().and_then(|token| token.id.clone()))
    }

    fn token_account() -> Result<Option<String>> {
        Ok(in_force().and_then(|token| token.account.clone()))
    }
}
