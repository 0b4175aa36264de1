//! Who the pages answer, what they give to programs, and what they say is wrong with a run.

use std::fs::read_to_string;

use rustix::process::Signal;

use crate::daemons::{Background, Cluster};
use crate::support::{Ran, Sandbox, wait_until};

/// The status and the body.
fn curl(here: &Sandbox, url: &str, options: &[&str]) -> (u32, String) {
    let ran = Ran::of(here.program("curl").args(["-s", "--noproxy", "*", "-w", "\n%{http_code}", url]).args(options));
    ran.stdout.rsplit_once('\n').map(|(body, status)| (status.parse().unwrap(), body.into())).unwrap()
}

/// Signs in, with the cookie in `jar`, and returns the pages' URL.
fn sign_in(here: &Sandbox, options: &[&str]) -> String {
    let link = here.mr("web --master @state/join").succeeds().stdout.trim().to_owned();
    assert_eq!(curl(here, &link, &[options, &["-c", "jar"]].concat()).0, 303);
    link.split("/signin").next().unwrap().into()
}

#[test]
fn only_healthz_answers_strangers_and_only_the_pages_change_anything() {
    let cluster = Cluster::new(1);
    let (mut run, here) = (cluster.faulty("map-waits ~gate\n", "-D mapreduce.job.name=a\"b"), &cluster.here);
    let (url, job) = (sign_in(here, &[]), format!("/jobs/{}", run.job()));
    let bearer = format!("Authorization: Bearer {}", cluster.mr("web --token").succeeds().stdout.trim());
    let status = |path: &str, options: &[&str]| curl(here, &format!("{url}{path}"), options).0;
    for path in ["/", &job, "/metrics", "/api/jobs", &format!("/api{job}"), "/api/workers", "/live.js"] {
        let wrong = bearer.replace("Bearer ", "Bearer 0");
        assert_eq!(
            [&[][..], &["-H", &wrong], &["-b", "jar"], &["-H", &bearer]].map(|options| status(path, options)),
            [401, 401, 200, 200],
            "{path}"
        );
        assert_eq!(status(path, &["-H", &bearer, "-H", "Host: other.example"]), 403);
    }
    assert_eq!(["/healthz", "/nothing", "/export", "/signin?1.a"].map(|path| status(path, &[])), [200, 401, 401, 401]);

    let metrics = curl(here, &format!("{url}/metrics"), &["-H", &bearer]).1;
    assert!(
        ["mr_workers 1", "mr_jobs{state=\"running\"} 1", "name=\"a\\\"b\""].iter().all(|line| metrics.contains(line)),
        "{metrics}"
    );
    let (kill, origin) = (format!("{job}/kill"), format!("Origin: {url}"));
    for forged in
        [&["-b", "jar"][..], &["-b", "jar", "-H", "Origin: http://127.0.0.1:1"], &["-H", &bearer, "-H", &origin]]
    {
        assert_eq!(status(&kill, &[forged, &["-X", "POST"]].concat()), 403);
    }
    assert!(status(&kill, &["-b", "jar"]) == 405 && run.is_running());
    assert_eq!(status(&kill, &["-b", "jar", "-H", &origin, "-X", "POST"]), 303);
    run.finish().fails(&["cancelled"]);
    let json: serde_json::Value =
        serde_json::from_str(&curl(here, &format!("{url}/api{job}"), &["-b", "jar"]).1).unwrap();
    assert_eq!((&json["state"], &json["status"]["profile"]["stages"][0]["name"]), (&"KILLED".into(), &"Obey".into()));
}

#[test]
fn the_pages_use_the_operators_certificate_and_keep_exports_in_their_folder() {
    let here = Sandbox::new();
    here.write("own.pem", mr_proto::Identity::generate().unwrap().0)
        .write("allowed/old/_SUCCESS", "")
        .write("other/file", "");
    std::os::unix::fs::symlink("../other", here.path("allowed/link")).unwrap();
    let options = "--web localhost:0 --web-cert own.pem --web-key own.pem --export-url mysql://127.0.0.1:1/none --export-folder allowed";
    let master = Background::start(&mut here.command(&format!("master --state state --listen 127.0.0.1:0 {options}")));
    master.wait_for("The pages are at https://localhost");
    let url = sign_in(&here, &["--cacert", "own.pem"]);
    let submit = |output: &str| {
        let (origin, output) = (format!("Origin: {url}"), format!("output={output}"));
        curl(
            &here,
            &format!("{url}/export"),
            &["--cacert", "own.pem", "-b", "jar", "-H", &origin, "-d", "parts=1", "--data-urlencode", &output],
        )
    };
    let sibling = format!("{}2/x", here.path("allowed").display());
    for output in ["../x", "a/../../x", "/tmp/x", &sibling, "hdfs://127.0.0.1:1/x", "file:/x", "link/x", "link"] {
        assert!(matches!(submit(output), (400, page) if page.contains("must be under")), "{output}");
    }
    assert!(["", ".", "old", "old/x", "a*", "_x", "a\nb"].iter().all(|output| submit(output).0 == 400));
    assert_eq!(submit(here.path("allowed/new/-x").to_str().unwrap()).0, 303);
}

#[test]
fn a_page_names_a_hot_key_heavy_spilling_and_a_slow_worker() {
    let cluster = Cluster::new(2);
    let here = &cluster.here;
    let findings = |line: &str| {
        let _ = here.mr(&format!("{line} --overwrite --report page.html"));
        read_to_string(here.path("page.html"))
            .unwrap()
            .split("id=\"findings\"")
            .nth(1)
            .unwrap_or_default()
            .split("</section>")
            .next()
            .unwrap()
            .to_owned()
    };
    here.write("even", (0..200_000).map(|n| format!("{n}\tsome text to go with it\n")).collect::<String>())
        .write("hot", "same\tvalue\n".repeat(150_000));
    assert_eq!(findings("run sort even out"), "");
    assert!(findings("run sort even,hot out").contains("One hot key, `same`, has 150,000 of the 350,000 records"));
    assert!(findings("run sort even out --memory 1M").contains("Heavy spilling"));
    here.mr("run sort missing out2 --report page.html").fails(&["missing"]);
    assert!(read_to_string(here.path("page.html")).unwrap().contains("Why it failed"));
    here.mr("run sort --report even hot out2").fails(&["ends in .html"]);

    here.write("lines", "x\n".repeat(12));
    let mapper = "test $(readlink -f .. | grep -c scratch0) = 0 || sleep 1.5; sleep 0.1; cat";
    let mut run = cluster.command(
        "streaming -input lines -output slow -inputformat NLineInputFormat -numReduceTasks 0 --report page.html",
    );
    Ran::of(run.args(["-mapper", &format!("sh -c '{mapper}'")])).succeeds();
    let address = cluster.workers[0].log().rsplit("from ").next().unwrap().trim().to_owned();
    assert!(read_to_string(here.path("page.html")).unwrap().contains(&format!("A slow worker: {address}")));
    cluster.workers[0].signal(Signal::TERM);
    let url = sign_in(here, &[]);
    wait_until("a drained worker leaves no trace", || {
        !curl(here, &format!("{url}/api/workers"), &["-b", "jar"]).1.contains(&address)
    });
}

#[test]
fn beyond_loopback_the_pages_use_tls() {
    let here = Sandbox::new();
    let master = Background::start(
        &mut here.command("master --state state --listen 127.0.0.1:0 --web 0.0.0.0:0 --web-host localhost"),
    );
    master.wait_for("The pages are at https://localhost");
    let url = sign_in(&here, &["-k"]);
    assert_eq!([&url, &url.replace("https", "http")].map(|url| curl(&here, url, &["-k", "-b", "jar"]).0), [200, 0]);
}
