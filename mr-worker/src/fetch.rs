//! Gets a reducer's input: from its own worker's files, and over one stream from each other worker.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use futures::{StreamExt, TryStreamExt};
use mr_core::shuffle::{Block, Store, read_slices, shelf_path};
use mr_core::storage::IO;
use mr_core::task::{Lost, Monitor};
use mr_core::{DatasetId, Result};
use mr_proto::pb::shuffle_client::ShuffleClient;
use mr_proto::{Channel, describe, pb};

/// How many workers one reducer fetches from at once.
const STREAMS: usize = 4;
/// Pings find a dead peer sooner. This is for one whose disk hangs.
const PIECE_TIMEOUT: Duration = Duration::from_secs(60);

/// What the reducers of one child share.
pub(crate) struct Fetcher {
    pub run: u64,
    pub worker: u64,
    pub folder: PathBuf,
    pub token: String,
    pub channels: Mutex<BTreeMap<u64, Channel>>,
}

/// One reducer's fetch.
pub(crate) struct Fetch<'f> {
    pub fetcher: &'f Fetcher,
    pub buckets: Range<u32>,
    pub store: &'f Store,
    pub monitor: &'f Monitor,
}

/// A file, and its place in input order.
type Placed = (usize, pb::Written);

fn lost(files: &[Placed], cause: String) -> anyhow::Error {
    Lost { attempts: files.iter().map(|(_, file)| file.attempt).collect(), cause }.into()
}

impl Fetch<'_> {
    /// The blocks of `datasets`, in input order.
    pub fn all(&self, datasets: &[DatasetId], inputs: &pb::Inputs) -> Result<Vec<Arc<Block>>> {
        let mut by_worker: BTreeMap<u64, Vec<Placed>> = BTreeMap::new();
        let files = datasets.iter().zip(&inputs.sources).flat_map(|(dataset, source)| {
            source
                .workers
                .iter()
                .zip(&source.attempts)
                .map(|(&worker, &attempt)| (worker, pb::Written { dataset: dataset.0, attempt }))
        });
        files.enumerate().for_each(|(place, (worker, file))| by_worker.entry(worker).or_default().push((place, file)));

        // Each reducer starts at the worker after its own, so that they do not all call on the same one.
        let own = by_worker.remove(&self.fetcher.worker).unwrap_or_default();
        let others = by_worker.range(self.fetcher.worker..).chain(by_worker.range(..self.fetcher.worker));
        let streams = futures::stream::iter(others).map(|(&id, files)| self.remote(id, inputs.peers.get(&id), files));
        let (remote, local) =
            IO.block_on(async { futures::join!(streams.buffer_unordered(STREAMS).try_concat(), self.local(&own)) });
        let mut blocks: Vec<(usize, Block)> = remote?.into_iter().chain(local?).collect();
        blocks.sort_by_key(|&(place, _)| place);
        Ok(blocks.into_iter().map(|(_, block)| Arc::new(block)).collect())
    }

    /// Keeps a slice. Only damage is its sender's fault.
    fn keep(&self, slice: Vec<u8>, from: Placed) -> Result<(usize, Block)> {
        self.monitor.beat()?;
        let block = Block::receive(slice, self.buckets.clone(), self.store);
        let blame =
            |error: anyhow::Error| if error.is::<std::io::Error>() { error } else { lost(&[from], error.to_string()) };
        Ok((from.0, block.map_err(blame)?))
    }

    async fn local(&self, files: &[Placed]) -> Result<Vec<(usize, Block)>> {
        let mut blocks = Vec::new();
        for &(place, file) in files {
            tokio::task::yield_now().await;
            let (path, mut kept) = (shelf_path(&self.fetcher.folder, DatasetId(file.dataset), file.attempt), true);
            let read = read_slices(&path, self.buckets.clone(), |slice| {
                blocks.push(self.keep(slice, (place, file)).inspect_err(|_| kept = false)?);
                Ok(())
            });
            read.map_err(|error| if kept { lost(&[(place, file)], format!("{error:#}")) } else { error })?;
        }
        Ok(blocks)
    }

    async fn remote(&self, id: u64, peer: Option<&pb::Peer>, files: &[Placed]) -> Result<Vec<(usize, Block)>> {
        let peer = peer.ok_or_else(|| lost(files, "its worker is gone".into()))?;
        let unreachable = |cause: String| lost(files, format!("cannot reach the worker at {}: {cause}", peer.address));
        let channel = match self.fetcher.channels.lock().expect("no panic while connecting").entry(id) {
            std::collections::btree_map::Entry::Occupied(known) => known.get().clone(),
            std::collections::btree_map::Entry::Vacant(new) => {
                new.insert(mr_proto::connect(peer, &self.fetcher.token)?).clone()
            }
        };
        let wanted = pb::Wanted {
            run: self.fetcher.run,
            files: files.iter().map(|&(_, file)| file).collect(),
            first_bucket: self.buckets.start,
            end_bucket: self.buckets.end,
        };
        let mut client = ShuffleClient::new(channel);
        let mut pieces = timely(client.fetch(wanted)).await.map_err(unreachable)?.into_inner();
        let (mut blocks, mut slice, mut length) = (Vec::new(), Vec::new(), 0);
        while let Some(piece) = timely(pieces.message()).await.map_err(unreachable)? {
            let from = *files.get(piece.file as usize).context("a worker sent what was not asked for")?;
            ensure!(piece.error.is_empty(), lost(&[from], format!("{} on {}", piece.error, peer.address)));
            if piece.slice_length > 0 {
                length = usize::try_from(piece.slice_length)?;
                slice.try_reserve_exact(length)?;
            }
            slice.extend_from_slice(&piece.bytes);
            if slice.len() >= length {
                blocks.push(self.keep(std::mem::take(&mut slice), from)?);
            }
        }
        if slice.is_empty() { Ok(blocks) } else { Err(anyhow!("a slice was cut short")) }
    }
}

async fn timely<T>(
    call: impl Future<Output = std::result::Result<T, tonic::Status>>,
) -> std::result::Result<T, String> {
    tokio::time::timeout(PIECE_TIMEOUT, call)
        .await
        .map_err(|late| late.to_string())?
        .map_err(|status| describe(&status))
}
