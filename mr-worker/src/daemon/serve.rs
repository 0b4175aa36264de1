//! Serves shuffle files to the reducers of their run.

use std::sync::Arc;

use bytes::Bytes;
use mr_core::DatasetId;
use mr_core::shuffle::{read_slices, shelf_path};
use mr_proto::{authorise, pb};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status};

use super::Shared;

const PIECE_BYTES: usize = 1 << 20;

pub(super) struct Files(pub Arc<Shared>);

#[tonic::async_trait]
impl pb::shuffle_server::Shuffle for Files {
    type FetchStream = ReceiverStream<Result<pb::Piece, Status>>;

    async fn fetch(&self, call: Request<pb::Wanted>) -> Result<Response<Self::FetchStream>, Status> {
        authorise(call.metadata(), &self.0.token(call.get_ref().run))?;
        let pb::Wanted { run, files, first_bucket, end_bucket } = call.into_inner();
        let (folder, (pieces, outgoing)) = (self.0.scratch.shuffle(run), tokio::sync::mpsc::channel(2));
        tokio::task::spawn_blocking(move || {
            for (file, pb::Written { dataset, attempt }) in (0..).zip(files) {
                let send = |slice: Vec<u8>| {
                    let (mut slice_length, mut rest) = (slice.len() as u64, Bytes::from(slice));
                    while !rest.is_empty() {
                        let (bytes, slice_length) =
                            (rest.split_to(rest.len().min(PIECE_BYTES)), std::mem::take(&mut slice_length));
                        pieces.blocking_send(Ok(pb::Piece { file, bytes, slice_length, error: String::new() }))?;
                    }
                    Ok(())
                };
                if let Err(error) =
                    read_slices(&shelf_path(&folder, DatasetId(dataset), attempt), first_bucket..end_bucket, send)
                {
                    return drop(pieces.blocking_send(Ok(pb::Piece {
                        file,
                        error: format!("{error:#}"),
                        ..Default::default()
                    })));
                }
            }
        });
        Ok(Response::new(outgoing.into()))
    }
}
