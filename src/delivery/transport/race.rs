//! Trying several addresses or servers, so that a silent one does not hide the others (RFC 8305).

use super::failure::Failure;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use std::time::Duration;
use tokio::time::sleep;

/// Starts each try when the one before has failed or had its head start. The first success wins.
pub async fn first_success<T, Try: Future<Output = Result<T, Failure>>>(
    tries: Vec<Try>,
    head_start: Duration,
) -> Result<T, Failure> {
    let (mut waiting, mut running, mut failures) = (tries.into_iter(), FuturesUnordered::new(), Vec::new());
    loop {
        running.extend(waiting.next());
        tokio::select! {
            biased;
            result = running.next() => match result {
                Some(Ok(winner)) => return Ok(winner),
                Some(Err(failure)) => failures.push(failure),
                None => return Err(failures.into_iter().min_by_key(rank).expect("there is always a try")),
            },
            () = sleep(head_start), if waiting.len() > 0 => {}
        }
    }
}

/// Our own fault comes first, since that try might have succeeded. A missing route says least.
fn rank(failure: &Failure) -> u8 {
    match failure {
        Failure::OutOfResources | Failure::Local(_) => 0,
        Failure::TimedOut(_) => 1,
        Failure::NoRoute => 3,
        _ => 2,
    }
}

#[cfg(test)]
mod tests {
    use super::super::block_on;
    use super::super::failure::Phase;
    use super::*;

    #[test]
    fn an_address_with_no_route_does_not_hide_why_the_others_failed() {
        for telling in [Failure::Broken(Phase::Connect, "refused".into()), Failure::TimedOut(Phase::Connect)] {
            let failures = [Failure::NoRoute, telling.clone(), Failure::NoRoute];
            let tries = failures.map(|failure| std::future::ready(Err::<(), _>(failure)));
            assert_eq!(block_on(first_success(tries.into(), Duration::ZERO)).unwrap(), Err(telling));
        }
    }
}
