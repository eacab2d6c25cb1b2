//! Three real brokers, each of which can be stopped, frozen and started again.

use super::broker::keep;
use super::{Broker, eventually, free_port};
use rdkafka::admin::TopicReplication;
use rdkafka::consumer::{BaseConsumer, Consumer};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};
use std::sync::Mutex;
use std::time::Duration;
use tempfile::TempDir;

/// Its nodes are numbered from 1, as Kafka has them.
pub struct Cluster {
    /// With all three addresses.
    pub all: Broker,
    first_port: u16,
    keepers: [Mutex<Option<Child>>; 3],
    data: TempDir,
}

impl Cluster {
    pub const NODES: [usize; 3] = [1, 2, 3];

    pub fn start() -> Cluster {
        let has_room =
            |first: &u16| (1..3).all(|it| TcpListener::bind(("127.0.0.1", first + it)).is_ok());
        let first_port = std::iter::repeat_with(free_port).find(has_room).unwrap();
        let all =
            Broker::at([0, 1, 2].map(|it| format!("127.0.0.1:{}", first_port + it)).join(","));
        let cluster =
            Cluster { all, first_port, keepers: Default::default(), data: TempDir::new().unwrap() };
        cluster.start_nodes(&Cluster::NODES);
        cluster.await_health();
        cluster
    }

    pub fn address(&self, node: usize) -> String {
        format!("127.0.0.1:{}", self.first_port + node as u16 - 1)
    }

    pub fn start_nodes(&self, nodes: &[usize]) {
        for &node in nodes {
            let arguments = [
                "--nodes",
                "3",
                "--node",
                &node.to_string(),
                "--port",
                &self.first_port.to_string(),
            ];
            *self.keepers[node - 1].lock().unwrap() =
                Some(keep(&arguments, Some(self.data.path())));
        }
        for &node in nodes {
            eventually(|| format!("broker {node}"), || TcpStream::connect(self.address(node)).ok());
        }
    }

    /// Returns whether it was there to get it.
    pub fn signal(&self, node: usize, name: &str) -> bool {
        let id =
            std::fs::read_to_string(self.data.path().join(format!("node-{node}/pid"))).unwrap();
        Command::new("sh")
            .args(["-c", &format!("kill -{name} {id}")])
            .output()
            .unwrap()
            .status
            .success()
    }

    pub fn kill(&self, node: usize) {
        // Waiting closes its standard input first.
        if let Some(mut keeper) = self.keepers[node - 1].lock().unwrap().take() {
            keeper.wait().unwrap();
        }
    }

    /// As in a rolling restart: it hands over its partitions first.
    pub fn stop(&self, node: usize) {
        self.signal(node, "TERM");
        eventually(|| format!("broker {node} to stop"), || (!self.signal(node, "0")).then_some(()));
        self.kill(node);
    }

    pub fn create(&self, topic: &str, partitions: i32) {
        self.all.create_on(
            TopicReplication::Fixed(3),
            topic,
            partitions,
            &[("min.insync.replicas", "2")],
        );
    }

    /// Waits until this node sees all three, and every replica in sync.
    fn await_view(&self, node: usize) {
        let is_well = || {
            let client: BaseConsumer = Broker::at(self.address(node)).client(&[]);
            let metadata = client.fetch_metadata(None, Duration::from_secs(2)).ok()?;
            let mut partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
            let is_whole =
                partitions.all(|it| it.leader() >= 0 && it.isr().len() == it.replicas().len());
            (is_whole && metadata.brokers().len() == 3).then_some(())
        };
        eventually(
            || format!("broker {node} to see a healthy cluster"),
            || {
                is_well().or_else(|| {
                    std::thread::sleep(Duration::from_millis(200));
                    None
                })
            },
        );
    }

    pub fn await_health(&self) {
        Cluster::NODES.into_iter().for_each(|node| self.await_view(node));
    }

    /// The leader of the topic's partition 0, and how many replicas it has and has in sync.
    pub fn replication(&self, topic: &str) -> Option<(i32, usize, usize)> {
        let client: BaseConsumer = self.all.client(&[]);
        let metadata = client.fetch_metadata(Some(topic), Duration::from_secs(2)).ok()?;
        let first = metadata.topics()[0].partitions().first()?;
        Some((first.leader(), first.replicas().len(), first.isr().len()))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        Cluster::NODES.into_iter().for_each(|node| self.kill(node));
    }
}
