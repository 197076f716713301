//! End-to-end tests, run by `make test`. Each file in this directory covers one behaviour.

automod::dir!("tests/e2e");
