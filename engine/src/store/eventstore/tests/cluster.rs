//! Leaders, logins and TLS.

use super::*;

#[tokio::test]
async fn store_follows_the_leader_with_its_login() {
    let fake = Fake::cluster(3).await;
    let store = open(&fake).await;
    let mut written = Vec::new();
    for (leader, predecessor) in [(2, Node::Up), (1, Node::Down), (0, Node::ReadOnlyReplica)] {
        written.extend(write(&*store, [batch("a", written.len() as u64, 1)]).await);
        fake.elect(Some(leader));
        fake.state().nodes[(leader + 1) % 3] = predecessor;
        // A follower would answer, without the latest event.
        assert_eq!(read_stream(&*store, "a", 0).await.unwrap(), written);
        fake.state().requests.clear();
        assert_eq!(log_after(&*store, Cursor::START).await, written);
        assert!(fake.state().requests.iter().all(|(node, _)| *node == leader));
    }
}

#[tokio::test]
async fn silent_leader_is_left_behind() {
    let fake = Fake::cluster(2).await;
    let store = try_open(fake.url() + "&timeout=1").await.unwrap();
    fake.state().nodes[0] = Node::Silent;
    fake.elect(Some(1));
    append_once(&*store, &batch("a", 0, 1)).await.unwrap();
}

#[tokio::test]
async fn password_goes_only_to_the_listed_nodes() {
    let fake = Fake::cluster(3).await;
    assert_fails(try_open(fake.url_of(&[1, 2])).await, true, "add that to `nodes`");
    assert!(fake.state().requests.iter().all(|(node, _)| *node != 0));
}

#[tokio::test]
async fn election_is_not_taken_for_a_wrong_password() {
    let (store, fake) = empty_store().await;
    assert_fails(try_open(fake.url().replace("admin", "nobody")).await, false, "refused the user");
    fake.elect(None);
    assert_fails(try_open(fake.url()).await, true, "no leader");
    assert!(store.read_stream("a", 0).await.unwrap_err().is_transient());
    assert!(store.append(&batch("a", 0, 1)).await.unwrap_err().is_transient());
    fake.elect(Some(0));
    write(&*store, [batch("a", 0, 1)]).await;
}

#[tokio::test]
async fn server_without_atompub_does_not_pass_for_an_empty_one() {
    let (store, fake) = empty_store().await;
    write(&*store, [batch("a", 0, 1)]).await;
    fake.state().nodes[0] = Node::WithoutAtomPub;
    assert_fails(store.read_stream("a", 0).await, false, "--enable-atom-pub-over-http");
    assert_fails(try_open(fake.url()).await, false, "--enable-atom-pub-over-http");
}

#[tokio::test]
async fn tls_trusts_the_given_ca_alone() {
    let (fake, certificate) = Fake::with_tls().await;
    let ca = tempfile::NamedTempFile::new().unwrap();
    let url = format!("{}&ca={}", fake.url(), ca.path().display());
    assert_fails(try_open(&url).await, false, "no PEM certificate");
    assert_fails(try_open(url.replace("https", "http")).await, false, "needs an https");

    std::fs::write(&ca, Fake::with_tls().await.1).unwrap();
    for url in [&url, &fake.url()] {
        assert_fails(try_open(url).await, true, "certificate");
    }
    std::fs::write(&ca, certificate).unwrap();
    write(&*try_open(url).await.unwrap(), [batch("a", 0, 1)]).await;
}
