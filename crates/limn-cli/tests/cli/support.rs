use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use limn_data::scenes::{self, Counts};
use serde_json::Value;
use tempfile::TempDir;

/// A second or two of training: enough to write sentences, not to get them right.
pub const QUICK: &str = "--recipe demo --set train.epochs=4 --set train.min_steps=60 --set model.width=32 \
    --set model.inner=32 --set model.cross_layers=1 --set self_train.epochs=1";

/// A folder with scenes in `data/`, and its own feature cache.
pub struct Folder(TempDir);

impl Folder {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with_scenes() -> Self {
        let folder = Self::empty();
        scenes::write(&folder.path("data"), Counts { clean: 60, noisy: 60, unlabelled: 40, val: 30, test: 30 }, 1)
            .unwrap();
        folder
    }

    /// Also with a teacher in `run/`.
    pub fn with_run() -> Self {
        let folder = Self::with_scenes();
        folder.json(&format!("train --clean data/clean.jsonl --val data/val.jsonl --out run {QUICK}"));
        folder
    }

    /// Adds a folder for each kind of pretrained model: real layouts with random weights.
    pub fn add_tiny_models(&self) {
        self.copy_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../limn/tests/fixtures"), "");
    }

    /// Copies what is under `source` into the sub-folder `target`.
    pub fn copy_in(&self, source: &Path, target: impl AsRef<Path>) {
        std::fs::create_dir_all(self.path(&target)).unwrap();
        for entry in std::fs::read_dir(source).unwrap().flatten() {
            let target = target.as_ref().join(entry.file_name());
            if entry.path().is_dir() {
                self.copy_in(&entry.path(), target);
            } else {
                std::fs::copy(entry.path(), self.path(target)).unwrap();
            }
        }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn lines(&self, name: &str) -> Vec<Value> {
        json_lines(&self.read(name))
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_limn"));
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command.env("LIMN_CACHE", self.path("cache")).env("HF_HOME", self.path("hub"));
        command
    }

    pub fn output(&self, arguments: &str) -> (Output, String) {
        let output = self.command(arguments).output().unwrap();
        let stderr = String::from_utf8(output.stderr.clone()).unwrap();
        (output, stderr)
    }

    /// The JSON lines of a command that must succeed.
    #[track_caller]
    pub fn json(&self, arguments: &str) -> Vec<Value> {
        let (output, stderr) = self.output(&format!("{arguments} --json"));
        assert!(output.status.success(), "{arguments}: {stderr}");
        json_lines(&output.stdout)
    }

    /// Whether the command was still running when its time came.
    pub fn kill_when(&self, arguments: &str, is_time: impl Fn() -> bool) -> bool {
        let mut child = self.command(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while !is_time() && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        child.kill().unwrap();
        child.wait().unwrap().code().is_none()
    }

    /// `train` gives the command for a run's folder. It is killed as each of `files` appears under `stages/`.
    pub fn assert_survives_kills(&self, train: fn(&str) -> String, files: &[&str]) {
        let stages = self.json(&train("whole"));
        for file in files {
            let has_appeared = || self.path("broken/stages").join(file).exists();
            assert!(self.kill_when(&train("broken"), has_appeared), "the run ended before {file} appeared");
        }
        assert_eq!(self.json(&train("broken")), stages);
        let weights = strings(&stages, "stage").into_iter().map(|stage| format!("stages/{stage}/model.safetensors"));
        for file in weights.chain(["metrics.jsonl".into()]) {
            assert!(self.read(&format!("whole/{file}")) == self.read(&format!("broken/{file}")), "{file} differs");
        }
    }

    /// The command must exit with `code` and say just one line, which has `expected` in it.
    #[track_caller]
    pub fn assert_fails(&self, arguments: &str, code: i32, expected: &str) {
        let (output, stderr) = self.output(arguments);
        assert_eq!((output.status.code(), stderr.lines().count()), (Some(code), 1), "{arguments}: {stderr}");
        assert!(stderr.starts_with("error: ") && stderr.contains(expected), "{arguments}: {stderr}");
    }
}

fn json_lines(bytes: &[u8]) -> Vec<Value> {
    str::from_utf8(bytes).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn strings<'a>(lines: &'a [Value], key: &str) -> Vec<&'a str> {
    lines.iter().filter_map(|line| line[key].as_str()).collect()
}
