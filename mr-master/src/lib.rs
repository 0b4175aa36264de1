//! Decides which task runs where. The [`Scheduler`](scheduler::Scheduler) is the same in one process and on a cluster.

pub mod scheduler;
