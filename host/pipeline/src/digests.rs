//! What hosts and commands compare pipeline files by.

use sha2::{Digest, Sha256};

/// [`Pipeline::settings_digest`](crate::Pipeline::settings_digest) and [`flow_digest`](crate::Pipeline::flow_digest).
pub(crate) fn of_settings(mut settings: toml::Table) -> [String; 2] {
    settings.retain(|key, _| !["kafka", "registry", "savepoints", "service"].contains(&key));
    forget(&mut settings, "step", &["plugin", "builtin", "config"]);
    for section in ["source", "step"] {
        forget(&mut settings, section, &["renamed_from", "fresh"]);
    }
    let of_settings = digest(&settings);
    settings.retain(|key, _| ["guarantee", "source", "step", "sink"].contains(&key));
    forget(&mut settings, "step", &["limits", "on_error"]);
    forget(&mut settings, "source", &["start", "on_error"]);
    [of_settings, digest(&settings)]
}

fn forget(settings: &mut toml::Table, section: &str, keys: &[&str]) {
    let tables = settings.get_mut(section).and_then(toml::Value::as_table_mut);
    for table in tables.into_iter().flatten().filter_map(|(_, table)| table.as_table_mut()) {
        table.retain(|key, _| !keys.contains(&key));
    }
}

pub(crate) fn digest(settings: &toml::Table) -> String {
    let mut json = serde_json::json!(settings);
    json.sort_all_objects();
    format!("{:x}", Sha256::digest(json.to_string()))
}
