//! Messages over the socket between a worker and a program that it runs.

use std::os::unix::net::UnixStream;

use anyhow::Result;
use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use prost::Message;
use tokio::net::unix::OwnedReadHalf;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_util::codec::{FramedRead, FramedWrite, LengthDelimitedCodec};

/// One end of the socket. Sending never waits, so a frozen peer holds nobody up.
pub struct Frames {
    incoming: FramedRead<OwnedReadHalf, LengthDelimitedCodec>,
    outgoing: UnboundedSender<Bytes>,
}

impl Frames {
    /// Takes over `socket`, on the current runtime.
    pub fn new(socket: UnixStream) -> Result<Frames> {
        socket.set_nonblocking(true)?;
        let (reader, writer) = tokio::net::UnixStream::from_std(socket)?.into_split();
        let codec = || LengthDelimitedCodec::builder().max_frame_length(crate::MAX_MESSAGE).new_codec();
        let (mut writer, (outgoing, mut queue)) = (FramedWrite::new(writer, codec()), unbounded_channel::<Bytes>());
        tokio::spawn(async move {
            while let Some(frame) = queue.recv().await
                && writer.send(frame).await.is_ok()
            {}
        });
        Ok(Frames { incoming: FramedRead::new(reader, codec()), outgoing })
    }

    /// Queues a message. If the peer is gone, `receive` says so.
    pub fn send(&self, message: &impl Message) {
        let _ = self.outgoing.send(message.encode_to_vec().into());
    }

    /// The next message, unless the peer is gone or has said something else.
    pub async fn receive<M: Message + Default>(&mut self) -> Option<M> {
        M::decode(self.incoming.next().await?.ok()?.freeze()).ok()
    }
}
