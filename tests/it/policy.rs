//! `leasefs policy`, and a mount following the policy's files.

use serde_json::json;

use crate::harness::{Repo, SHOP, eventually};

fn user_config(repo: &Repo, text: &str) {
    let folder = repo.scratch.join(".config/leasefs");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("config.toml"), text).unwrap();
}

/// Such as `"warn" repo`.
fn setting(repo: &Repo, key: &str) -> String {
    let policy = repo.session("me").json("leasefs policy --json");
    let setting = policy["settings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|setting| setting["key"] == key)
        .unwrap();
    format!(
        "{} {}",
        setting["value"],
        setting["source"].as_str().unwrap()
    )
}

#[test]
fn the_users_config_comes_last_unless_the_repository_is_locked() {
    let repo = Repo::new(&[(
        "leasefs.toml",
        "[collision]\nmode = 'warn'\nwindow = '1h'\n",
    )]);
    user_config(&repo, "collision.mode = 'silent'");
    let settings = ["enabled", "collision.window", "collision.mode"].map(|key| setting(&repo, key));
    assert_eq!(settings, ["true default", "\"1h\" repo", "\"silent\" user"]);
    repo.session("me")
        .run("leasefs policy")
        .succeeded()
        .said("config.toml");
    repo.session("me")
        .run("leasefs policy --preset compliance")
        .succeeded()
        .said("does not apply");
    assert_eq!(setting(&repo, "collision.mode"), "\"warn\" repo");
}

#[test]
fn a_typo_is_found_in_either_file() {
    let repo = Repo::new(&[("leasefs.toml", "[session]\nautonomy = 'auto'\n")]);
    let me = repo.session("me");
    me.run("leasefs policy")
        .exited(1)
        .said("leasefs.toml, line 2")
        .said("autonomy_level");
    me.run("leasefs policy --preset solo")
        .exited(1)
        .said("line 2")
        .said("Nothing was changed");
    user_config(&repo, "\nenabeld = false");
    me.run("rm leasefs.toml; leasefs policy")
        .exited(1)
        .said("config.toml, line 2")
        .said("`enabled`");
}

#[test]
fn the_walk_through_keeps_comments_and_a_mount_follows_it() {
    let repo =
        Repo::shop("# Agreed in March\r\n[session]\r\nautonomy_level = \"assist\" # for now\r\n");
    let mut person = repo.start_person("leasefs policy");
    person.send("9\n1\n");
    person
        .finish()
        .succeeded()
        .said("small-team")
        .said("solo preset");
    assert!(
        repo.text("leasefs.toml").starts_with(
            "# Agreed in March\r\n[session]\r\nautonomy_level = \"auto\" # for now\r\n"
        )
    );
    eventually("the new level applies", || {
        repo.status()["mount"]["autonomy_level"] == "auto"
    });
}

#[test]
fn an_agent_cannot_change_the_policy() {
    let repo = Repo::shop("session.autonomy_level = 'manual'\n");
    repo.session("bob")
        .run("leasefs policy --preset solo")
        .refused();
    assert_eq!(setting(&repo, "session.autonomy_level"), "\"manual\" repo");
}

#[test]
fn a_broken_file_keeps_the_last_good_policy_and_says_so() {
    let repo = Repo::mounted(&[("shop.py", SHOP)]);
    user_config(&repo, "collision.mode = 'warn'");
    eventually("the user's config applies", || {
        repo.status()["mount"]["mode"] == "warn"
    });
    user_config(&repo, "collision.mode = 'blok'");
    eventually("a warning", || {
        repo.status()["warnings"].to_string().contains("blok")
    });
    assert_eq!(repo.status()["mount"]["mode"], "warn");
    user_config(&repo, "");
    eventually("the warning goes", || {
        repo.status()["warnings"] == json!([])
    });
}
