//! The examples, the demo and the manual do what they say.

use crate::support::{Host, Job, Outcome, WebService, root, run, sorted, wasmill};
use std::fs::{read_dir, read_to_string};
use std::process::Command;

/// The contents of each fenced block of this language.
pub fn blocks(markdown: &str, language: &str) -> Vec<String> {
    let bodies = markdown.split("```").skip(1).step_by(2);
    bodies
        .filter_map(|block| block.strip_prefix(&format!("{language}\n")).map(str::to_owned))
        .collect()
}

/// Runs a `./x wasmill` line with the binary under test.
fn run_line(line: &str, scores: &WebService) -> Outcome {
    let arguments = line.split_once("./x wasmill ").unwrap().1.split_whitespace();
    run(wasmill().args(arguments).current_dir(root()).env("SCORES_URL", &scores.url), "")
}

#[test]
fn each_example_prints_what_it_expects() {
    let folders: Vec<_> =
        read_dir(root().join("examples")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(folders.len() >= 13);
    let scores = WebService::of_folder(root().join("examples/fraud-rules/scores"));
    for folder in folders {
        let command = blocks(&read_to_string(folder.join("README.md")).unwrap(), "sh").remove(0);
        let expected = read_to_string(folder.join("expected.jsonl")).unwrap();
        assert_eq!(run_line(&command, &scores).succeeds().stdout, expected, "{}", folder.display());
        // Across partitions, a record beyond the grace may be late or not.
        if expected.contains("late-") {
            continue;
        }
        let sorted = |text: &str| sorted(text.lines().map(str::to_owned));
        let spread = run_line(&format!("{command} --partitions 4"), &scores).succeeds().stdout;
        assert_eq!(sorted(&spread), sorted(&expected), "{} on 4 partitions", folder.display());
    }
}

#[test]
fn the_live_query_of_clicks_answers_as_its_readme_shows() {
    let folder = root().join("examples/clicks-per-10s");
    let arguments = ["run", "pipeline.toml", "--input", "clicks=-", "--listen", "127.0.0.1:0"];
    let mut host = Host::spawn(wasmill().args(arguments).current_dir(&folder));
    host.feed(&read_to_string(folder.join("clicks.jsonl")).unwrap(), 5);
    let shown = blocks(&read_to_string(folder.join("README.md")).unwrap(), "console").remove(0);
    let (command, answer) = shown.split_once('\n').unwrap();
    assert_eq!(
        host.call(&command.split(' ').skip(2).collect::<Vec<_>>()).succeeds().stdout,
        answer
    );
}

#[test]
fn the_demo_shows_totals_carrying_on_across_a_swap_and_a_rollback() {
    let outcome =
        run(Command::new(root().join("scripts/demo.sh")).arg(env!("CARGO_BIN_EXE_wasmill")), "")
            .succeeds();
    let mut rest = &outcome.stdout[..];
    for phrase in [
        r#""value":42"#,
        "version 2 (total-v2)",
        r#"{"total":52,"largest":10}"#,
        "version 3 (total)",
        r#""value":60"#,
        "rollback to 1",
    ] {
        rest = rest.split_once(phrase).unwrap_or_else(|| panic!("no {phrase} in {rest}")).1;
    }
}

#[test]
fn the_manifest_lets_the_images_user_write_its_volume() {
    let image = read_to_string(root().join("Dockerfile")).unwrap();
    let user = image.lines().rev().find_map(|line| line.strip_prefix("USER ")).unwrap();
    let ids: Vec<u32> = user.split(':').map(|id| id.parse().unwrap()).collect();
    let manifest = blocks(&read_to_string(root().join("docs/production.md")).unwrap(), "yaml");
    assert!(ids[0] > 0 && manifest.concat().contains(&format!("fsGroup: {} ", ids[1])));
}

#[test]
fn the_manual_shows_real_files() {
    for (page, language, file) in [
        ("README.md", "rust", "plugins/net-total/src/lib.rs"),
        ("README.md", "toml", "examples/running-total/pipeline.toml"),
        ("docs/deploying.md", "rust", "plugins/total-v2/src/lib.rs"),
        ("docs/deploying.md", "go", "guest-sdk/go/migrations_test.go"),
    ] {
        let [page, source] = [page, file].map(|path| read_to_string(root().join(path)).unwrap());
        assert!(source.contains(&blocks(&page, language)[0]), "{file} is not as shown");
    }
}

#[test]
fn every_whole_pipeline_in_the_manual_is_valid() {
    let pages = read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|page| page.extension().is_some_and(|extension| extension == "md"));
    let mut pipelines: Vec<_> =
        pages.flat_map(|page| blocks(&read_to_string(page).unwrap(), "toml")).collect();
    pipelines.retain(|block| block.starts_with("name = "));
    assert!(!pipelines.is_empty());
    for pipeline in pipelines {
        let job = Job::new("");
        job.write(
            "pipeline.toml",
            pipeline.replace("\"plugins/", &format!("\"{}/plugins/", root().display())),
        );
        run(job.command("check", &[]).env("SCORES_TOKEN", "a-token"), "").succeeds();
    }
}

#[test]
fn the_recipes_on_files_print_what_they_show() {
    let page = read_to_string(root().join("docs/recipes.md")).unwrap();
    let [pipelines, inputs, outputs] = ["toml", "json", "text"].map(|kind| blocks(&page, kind));
    assert_eq!((inputs.len(), outputs.len()), (3, 3));
    for ((pipeline, input), output) in pipelines.iter().zip(&inputs).zip(&outputs) {
        let job = Job::new("");
        job.write("pipeline.toml", pipeline);
        job.write("input.jsonl", input);
        assert_eq!(&job.call("run", &["--records", "input.jsonl"]).succeeds().stdout, output);
    }
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let prose = page.split("```").step_by(2).flat_map(str::lines);
    let headings =
        prose.filter_map(|line| line.strip_prefix('#')?.trim_start_matches('#').strip_prefix(' '));
    let is_kept = |it: char| it.is_alphanumeric() || "-_".contains(it);
    headings.map(|it| it.to_lowercase().replace(' ', "-").replace(|it| !is_kept(it), "")).collect()
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let pages = read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|page| page.extension().is_some_and(|extension| extension == "md"));
    let (mut count, mut broken) = (0, Vec::new());
    for page in
        pages.chain(["README.md", "ARCHITECTURE.md", "CHANGELOG.md"].map(|it| root().join(it)))
    {
        let text = read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|it| !it.starts_with("http") && it.contains(['.', '#', '/'])) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor =
                || anchors(&read_to_string(&target).unwrap()).iter().any(|it| it == anchor);
            if !target.exists() || !(anchor.is_empty() || has_anchor()) {
                broken.push(format!("{}: {link}", page.display()));
            }
            count += 1;
        }
    }
    assert!(count > 200 && broken.is_empty(), "{broken:#?}");
}
