//! The HTML. `maud` escapes every value, and nothing here asks it not to.

pub mod account;
pub mod activity;
pub mod catalog;
mod chart;
mod controls;
pub mod deliveries;
pub mod delivery;
pub mod endpoint;
pub mod endpoint_form;
mod json;
pub mod layout;
pub mod operator;
pub mod overview;
pub mod parts;
pub mod questions;
pub mod replies;
pub mod secret;
pub mod sign_in;
pub mod tokens;
