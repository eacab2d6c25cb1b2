use super::print;
use crate::cli::New;
use crate::exit::usage;
use crate::plugin_build::{COMPONENTIZE_PY, JCO_VERSION, Language, write_sdk};
use anyhow::{Context, Result, bail};
use include_dir::{Dir, include_dir};
use std::fs;
use std::path::Path;

static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates");

const NAME_BYTES_MAX: usize = 64;

pub fn run(New { folder, op, lang }: &New) -> Result<()> {
    let shown = folder.display();
    let is_hidden = |entry: fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
    if fs::read_dir(folder).is_ok_and(|entries| !entries.flatten().all(is_hidden)) {
        bail!("{shown} is not empty; name a new folder");
    }
    let name = name_of(folder)?;
    let (templates, source, setup) = match lang {
        Language::Rust => ("rust", "src/lib.rs", String::new()),
        Language::Python => (
            "python",
            "plugin.py",
            format!("python3 -m venv .venv && .venv/bin/pip install {COMPONENTIZE_PY}\n"),
        ),
        Language::Js => ("js", "plugin.ts", "npm install\n".into()),
        Language::Go => ("go", "plugin.go", String::new()),
    };
    let extension = source.rsplit('.').next().unwrap_or_default();
    let mut files = vec![
        ("README.md".to_owned(), "README.md"),
        (format!("{templates}/{op}.{extension}"), source),
        (format!("{templates}/{op}_test.go"), "plugin_test.go"),
        (format!("{templates}/gitignore"), ".gitignore"),
    ];
    files.extend(
        ["pipeline.toml", "input.jsonl", "expected.jsonl"].map(|it| (format!("{op}/{it}"), it)),
    );
    files.extend([lang.manifest(), "tsconfig.json"].map(|it| (format!("{templates}/{it}.in"), it)));
    let blanks = [
        ("name", &*name),
        ("op", &op.to_string()),
        ("source", source),
        ("setup", &setup),
        ("jco", JCO_VERSION),
    ];
    for (template, file) in files.into_iter().filter(|(_, file)| !folder.join(file).exists()) {
        let Some(text) = TEMPLATES.get_file(template).and_then(|it| it.contents_utf8()) else {
            continue;
        };
        let fill = |text: String, (blank, value): &(&str, &str)| {
            text.replace(&format!("{{{{{blank}}}}}"), value)
        };
        let path = folder.join(file);
        (path.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| fs::write(&path, blanks.iter().fold(text.to_owned(), fill)))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    write_sdk(folder, *lang)?;
    let steps: String =
        setup.lines().chain(["wasmill test"]).map(|it| format!("\n  {it}")).collect();
    print(format!("made {}. Next, in {shown}:{steps}", folder.join(source).display()))
}

/// One that suits a pipeline, and a package in any of the languages.
fn name_of(folder: &Path) -> Result<String> {
    let whole = std::path::absolute(folder).map_err(|_| usage("name a folder"))?;
    let last = whole.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let words: Vec<_> =
        last.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
    let name = words.join("-");
    let is_usable = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.len() <= NAME_BYTES_MAX
        && !name.starts_with("wasmill-");
    Ok(if is_usable { name } else { "plugin".into() })
}
