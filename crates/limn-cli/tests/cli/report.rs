use crate::support::{Folder, QUICK};

#[test]
fn every_run_has_a_report_in_which_users_text_stays_text() {
    let folder = Folder::with_scenes();
    let noisy = String::from_utf8(folder.read("data/noisy.jsonl")).unwrap();
    folder.write("data/noisy.jsonl", noisy.replace("\"caption\":\"", "\"caption\":\"<script>"));
    let stages = folder.json(&format!(
        "train --clean data/clean.jsonl --noisy data/noisy.jsonl --val data/val.jsonl --out run {QUICK}"
    ));
    let page = || String::from_utf8(folder.read("run/report.html")).unwrap();
    assert!(page().contains("&lt;script&gt;") && !page().contains("<script") && !page().contains("src=\"http"));
    assert!(page().contains(&format!("<b>{:+.1}</b>", stages[1]["gain"]["mean"].as_f64().unwrap())));
    for section in ["verdict", "curves", "photos", "coherence", "masks", "attention"] {
        assert!(page().contains(&format!("<section id=\"{section}\"")), "{section}");
    }

    std::fs::remove_dir_all(folder.path("data")).unwrap();
    folder.json("report run");
    assert!(page().contains("is no longer there") && !page().contains("<img"));
}

#[test]
fn every_command_has_an_example_and_completions() {
    let folder = Folder::empty();
    let stdout = |arguments: &str| String::from_utf8(folder.output(arguments).0.stdout).unwrap();
    let (help, completions) = (stdout("-h"), stdout("completions fish"));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands =
        Vec::from_iter(listed.filter_map(|line| line.split_whitespace().next()).filter(|&name| name != "help"));
    assert!(commands.len() > 10);
    for command in commands {
        assert!(
            stdout(&format!("{command} --help")).contains(&format!("limn {command} ")) && completions.contains(command)
        );
        assert!(stdout(&format!("{command} --help")).contains("Example: "), "{command}");
    }
}
