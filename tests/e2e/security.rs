//! Who gets into a cluster, and what those who are in can reach.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;

use mr_api::storage::IO;
use mr_proto::{JoinString, pb};
use tonic::Code;

use crate::daemons::Cluster;

#[test]
fn nobody_without_the_secret_can_submit_join_fetch_or_look() {
    let (cluster, other) = (Cluster::new(1), Cluster::new(0));
    let [ours, theirs] = [&cluster, &other].map(|cluster| cluster.join_string().parse::<JoinString>().unwrap());
    assert_eq!(cluster.here.path("state/join").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    cluster.here.write("in", "a\n");
    let elsewhere = pb::Peer { address: ours.master.address.clone(), ..theirs.master.clone() };
    for (join, cause) in [
        (JoinString { secret: theirs.secret.clone(), ..ours.clone() }, "the secret is not this cluster's"),
        (JoinString { secret: String::new(), ..ours.clone() }, "the secret is not this cluster's"),
        (JoinString { master: elsewhere, ..theirs.clone() }, "its certificate is not the one in the join string"),
    ] {
        for line in ["run sort in out", "worker", "job -list", "job -kill job_1_0001"] {
            let ran = cluster.here.mr(&format!("{line} --master {join}"));
            assert!(!ran.fails(&[cause]).stderr.contains(&theirs.secret));
        }
    }

    // A worker that joins is told where the others are; this one stands in for a reducer.
    let mut driver = cluster.faulty("a\nreduce-waits ~gate\n", "--reducers 8");
    cluster.reach("gate");
    IO.block_on(async {
        let join = pb::Join { worker: 1, slots: 1, peer: Some(pb::Peer::default()), ..Default::default() };
        let said = tokio_stream::StreamExt::chain(
            tokio_stream::once(pb::from_worker::Kind::Join(join).into()),
            tokio_stream::pending(),
        );
        let mut orders = ours.client().unwrap().work(said).await.unwrap().into_inner();
        let order = orders.message().await.unwrap().unwrap();
        let Some(pb::to_worker::Kind::Start(start)) = order.kind else { panic!("no task") };
        let peer = start.inputs.unwrap().peers.into_values().next().unwrap();
        let fetch = async |token: String| {
            let mut client = pb::shuffle_client::ShuffleClient::new(mr_proto::connect(&peer, &token).unwrap());
            client
                .fetch(pb::Wanted { run: order.run, ..Default::default() })
                .await
                .map(drop)
                .map_err(|status| status.code())
        };
        assert_eq!(fetch(ours.token(&format!("fetch {}", order.run))).await, Ok(()));
        for token in [String::new(), theirs.token(&format!("fetch {}", order.run)), ours.token("fetch 999")] {
            assert_eq!(fetch(token).await, Err(Code::Unauthenticated));
        }
    });
    cluster.open("gate");
    driver.finish().succeeds();
}

#[test]
fn a_task_never_sees_the_join_string() {
    let mut cluster = Cluster::new(0);
    let join = cluster.join_string();
    let mut worker = cluster.here.command("worker");
    cluster.workers.push(crate::daemons::Background::start(worker.env("MR_MASTER", &join)));
    cluster.faulty("environment\n", &format!("--master {join}")).finish().succeeds();
    let (seen, secret) = (cluster.here.parts("out"), join.rsplit('/').next().unwrap());
    assert!(seen.contains("--mr-child") && !seen.contains(secret), "{seen}");
    assert!(!cluster.here.tree("state")["journal"].contains(secret));
}

#[test]
fn malformed_and_oversized_messages_take_nothing_down() {
    let cluster = Cluster::new(1);
    let join: JoinString = cluster.join_string().parse().unwrap();
    let worker = cluster.workers[0].log().rsplit("from ").next().unwrap().trim().to_owned();
    for address in [&join.master.address, &worker] {
        for bytes in [&b"GET / HTTP/1.1\r\n\r\n"[..], b"\x16\x03\x01\xff\xff", &[0xff; 4000]] {
            let mut socket = std::net::TcpStream::connect(address).unwrap();
            let _ = socket.write_all(bytes).and_then(|()| socket.read_to_end(&mut Vec::new()));
        }
    }
    IO.block_on(async {
        use pb::from_driver::Kind;
        let mut master = join.client().unwrap();
        let huge = pb::Chunk { bytes: vec![0; mr_proto::MAX_MESSAGE + 1].into() };
        assert!(master.upload(tokio_stream::once(huge)).await.is_err());
        assert!(master.download(pb::Blob { hash: "../secret".into() }).await.is_err());
        assert!(master.drive(tokio_stream::once(pb::FromDriver::default())).await.is_err());

        let stage =
            pb::Stage { reads: vec![7], writes: vec![8], tasks: vec![Default::default()], ..Default::default() };
        let win = pb::Win { stage: 9, task: 9, ..Default::default() };
        let attach = pb::Attach { replay: 2, ..Default::default() };
        let said =
            [Kind::Attach(attach), Kind::Win(win), Kind::Release(5), Kind::Stage(stage)].map(pb::FromDriver::from);
        let mut news = master
            .drive(tokio_stream::StreamExt::chain(tokio_stream::iter(said), tokio_stream::pending()))
            .await
            .unwrap()
            .into_inner();
        while !matches!(news.message().await.unwrap().unwrap().kind, Some(pb::to_driver::Kind::Failure(_))) {}
    });
    cluster.faulty("a\n", "").finish().succeeds();
}
