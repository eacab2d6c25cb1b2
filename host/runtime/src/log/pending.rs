//! An answer of the log's that may have yet to come.

use crate::Result;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

pub struct Pending<T>(Box<Wait<T>>);

type Wait<T> = dyn Fn(Duration) -> Option<Result<T>> + Send;

impl<T: Send + 'static> Pending<T> {
    pub fn new(receiver: Receiver<Result<T>>) -> Pending<T> {
        Pending(Box::new(move |wait| receiver.recv_timeout(wait).ok()))
    }

    pub fn ready(answer: Result<T>) -> Pending<T> {
        let (sender, receiver) = mpsc::channel();
        let _has_a_receiver = sender.send(answer);
        Pending::new(receiver)
    }

    /// The answer, if it comes within this time. It is given once.
    pub fn wait(&self, time: Duration) -> Option<Result<T>> {
        self.0(time)
    }

    pub fn poll(&self) -> Option<Result<T>> {
        self.wait(Duration::ZERO)
    }

    pub(super) fn map(self, change: impl Fn(T) -> T + Send + 'static) -> Pending<T> {
        Pending(Box::new(move |wait| Some(self.wait(wait)?.map(&change))))
    }
}
