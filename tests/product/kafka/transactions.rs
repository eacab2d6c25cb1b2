//! Each class of error that a transaction can meet, at each of its requests. One process gets past all.

use super::*;
use crate::support::Request::*;
use crate::support::{Host, Proxy, Request};
use rdkafka::error::RDKafkaErrorCode::{self as Code, *};

const ABORTED: &str = "going on from the last commit";

/// Returns how often the host gave up a transaction for each.
fn survive(errors: &[(Request, Code)]) -> Vec<usize> {
    // A batch that overtakes a failed one costs the transaction, whatever the error.
    let body =
        pipeline("threads = 1", "", COUNT).replace("[kafka]", "[kafka]\n'max.in.flight' = 1");
    let job = with_topics(&body, 1);
    let proxy = Proxy::to(&broker().address);
    let mut host = Host::spawn(&mut job.on(&proxy.address, "state"));
    host.await_caught_up();
    let (mut paid, mut aborts) = (0, Vec::new());
    for &(request, code) in errors {
        let before = host.log().matches(ABORTED).count();
        proxy.plant(request, code as i16);
        // The second commit shows that the first is over.
        for _ in 0..2 {
            pay(&job, 0..10, 5);
            paid += 10;
            host.until(&format!("output after {code} from {request:?}"), |_| {
                (broker().consume(&job.topic("out")).len() >= paid).then_some(())
            });
        }
        assert!(!proxy.has_planted(), "there was no {request:?}");
        aborts.push(host.log().matches(ABORTED).count() - before);
    }
    assert_eq!(host.call(&["query", "s", "u0"]).succeeds().pairs(), [format!("u0={}", paid / 5)]);
    host.stop();
    assert_counts(&broker().consume(&job.topic("out")), 5, paid as u64 / 5);
    aborts
}

#[test]
fn a_retriable_error_costs_no_transaction() {
    let errors = [
        (AddPartitionsToTxn, ConcurrentTransactions),
        (Produce, NotEnoughReplicasAfterAppend),
        (Produce, NotLeaderForPartition),
        (AddOffsetsToTxn, CoordinatorLoadInProgress),
        (TxnOffsetCommit, NotCoordinator),
        (EndTxn, CoordinatorNotAvailable),
    ];
    assert_eq!(survive(&errors), [0; 6]);
}

#[test]
fn after_an_abortable_error_the_work_is_done_again_once() {
    let errors = [
        (AddPartitionsToTxn, UnknownProducerId),
        (Produce, UnknownProducerId),
        (Produce, OutOfOrderSequenceNumber),
        (AddOffsetsToTxn, Unknown),
        (TxnOffsetCommit, IllegalGeneration),
        (TxnOffsetCommit, UnknownMemberId),
        (EndTxn, InvalidProducerIdMapping),
    ];
    assert_eq!(survive(&errors), [1; 7]);
}

#[test]
fn after_a_fatal_error_a_new_producer_goes_on() {
    let errors = [
        (AddPartitionsToTxn, ProducerFenced),
        (Produce, InvalidProducerEpoch),
        (AddOffsetsToTxn, InvalidTransactionalState),
        (TxnOffsetCommit, InvalidProducerEpoch),
        (EndTxn, ProducerFenced),
        (EndTxn, InvalidTransactionalState),
    ];
    assert_eq!(survive(&errors), [1; 6]);
}

#[test]
fn a_producer_that_fails_to_start_is_tried_again() {
    for code in [ConcurrentTransactions, ProducerFenced] {
        let job = with_topics(&pipeline("threads = 1", "", COUNT), 1);
        let proxy = Proxy::to(&broker().address);
        let mut host = Host::spawn(&mut job.on(&proxy.address, "state"));
        host.await_caught_up();
        proxy.plant(EndTxn, ProducerFenced as i16);
        proxy.plant(InitProducerId, code as i16);
        pay(&job, 0..5, 5);
        host.until("both errors", |_| (!proxy.has_planted()).then_some(()));
        pay(&job, 0..5, 5);
        assert_counts(&broker().await_messages(&job.topic("out"), 10), 5, 2);
        host.stop();
    }
}
