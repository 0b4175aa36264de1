//! The files of HDFS as blocking streams.

use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

use anyhow::Context;
use bytes::{Buf, Bytes};
use futures::StreamExt;
use futures::stream::BoxStream;
use hdfs_native::{Client, WriteOptions};
use tokio::sync::mpsc;

use super::FileWriter;
use super::closing::{Closing, IO, Ticket};
use super::hdfs::{Answer, within};

/// A file may start over this often, within this many bytes of its start.
const WRITE_TRIES: u32 = 30;
const KEPT_BYTES: usize = 4 << 20;
/// The pieces of a file that may wait for its pipeline.
const QUEUED_WRITES: usize = 8;
/// What those, and the packets that `hdfs-native` keeps until they are acknowledged, can add up to.
const MAX_BACKLOG: usize = 16 << 20;

/// Creates, fills and closes a file. For ten minutes the NameNode goes on offering a DataNode that has died, and the
/// client cannot turn one down. So a file that fails while all its bytes are still at hand starts over.
async fn write_file(client: Client, path: String, mut queue: mpsc::Receiver<Bytes>, timeout: Duration) -> Answer<()> {
    let (mut kept, mut length, mut tries) = (Vec::<Bytes>::new(), 0, 0);
    loop {
        let mut file = within(timeout, client.create(&path, WriteOptions::default().overwrite(tries > 0))).await?;
        let fill = async {
            for piece in &kept {
                within(timeout, file.write_bytes(piece.clone())).await?;
            }
            while let Some(piece) = queue.recv().await {
                length += piece.len();
                if length <= KEPT_BYTES {
                    kept.push(piece.clone())
                } else {
                    kept.clear()
                }
                within(timeout, file.write_bytes(piece)).await?;
            }
            within(timeout, file.close()).await
        };
        let started = Instant::now();
        match fill.await {
            Err(fault)
                if fault.transient && length <= KEPT_BYTES && tries < WRITE_TRIES && started.elapsed() < timeout =>
            {
                // While the live DataNodes are busy, the dead one looks the best.
                tokio::time::sleep(Duration::from_millis(2) * tries * tries).await;
                tries += 1;
            }
            filled => return filled,
        }
    }
}

pub(super) struct Reader {
    packets: BoxStream<'static, hdfs_native::Result<Bytes>>,
    packet: Bytes,
    timeout: Duration,
}

impl Reader {
    pub fn new(packets: BoxStream<'static, hdfs_native::Result<Bytes>>, timeout: Duration) -> Reader {
        Reader { packets, packet: Bytes::new(), timeout }
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.packet.is_empty() {
            let next = IO.block_on(within(self.timeout, async { self.packets.next().await.transpose() }));
            let Some(packet) = next.map_err(io::Error::other)? else { break };
            self.packet = packet;
        }
        (&mut self.packet).reader().read(buffer)
    }
}

/// Feeds a task that creates, writes and closes the file, so that the writer never waits on the NameNode.
pub(super) struct Writer {
    pieces: Option<mpsc::Sender<Bytes>>,
    pipeline: Option<tokio::task::JoinHandle<Answer<()>>>,
    written: usize,
}

impl Writer {
    pub fn new(client: Client, path: &str, timeout: Duration) -> Writer {
        let (pieces, queue) = mpsc::channel(QUEUED_WRITES);
        Writer {
            pieces: Some(pieces),
            pipeline: Some(IO.spawn(write_file(client, path.into(), queue, timeout))),
            written: 0,
        }
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.pieces.as_ref().is_some_and(|pieces| pieces.blocking_send(Bytes::copy_from_slice(bytes)).is_ok()) {
            self.written += bytes.len();
            return Ok(bytes.len());
        }
        // The pipeline hangs up only when it fails.
        let fault = self.pipeline.take().and_then(|pipeline| IO.block_on(pipeline).ok()?.err());
        Err(fault.map_or(io::ErrorKind::BrokenPipe.into(), io::Error::other))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl FileWriter for Writer {
    fn backlog(&self) -> usize {
        self.written.min(MAX_BACKLOG)
    }

    fn close(mut self: Box<Self>, ticket: Ticket) -> Closing {
        let pipeline = self.pipeline.take();
        IO.spawn(async move {
            let _ticket = ticket;
            Ok(pipeline.context("an earlier write failed")?.await??)
        })
    }
}

// A failed attempt waits for its pipeline, which could otherwise create its file after the clean-up.
impl Drop for Writer {
    fn drop(&mut self) {
        self.pieces = None;
        self.pipeline.take().map(|pipeline| IO.block_on(pipeline));
    }
}
