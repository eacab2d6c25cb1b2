//! What each kind of node does with a batch. Any of them may fail part-way: the task rolls back.

pub(crate) mod aggregate;
pub(crate) mod lookup;
pub(crate) mod source;
pub(crate) mod transform;
