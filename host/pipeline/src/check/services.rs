//! `[service.NAME]`, and the steps that call one.

use super::surroundings::{credentials, is_header_name};
use super::{Checked, names, value_of, within};
use crate::file::{RegistryTable, ServiceTable, StepTable};
use crate::{Diagnostic, JoinType, RequestForm, Service, ServiceLookup, Template};
use std::path::Path;
use std::time::Duration;
use toml::Spanned;

/// They say where a request goes, or where it ends.
const MANAGED_HEADERS: [&str; 8] = [
    "host",
    "content-length",
    "transfer-encoding",
    "connection",
    "upgrade",
    "expect",
    "forwarded",
    "x-forwarded-host",
];

pub(super) fn service(
    name: &Spanned<String>,
    table: &ServiceTable,
    folder: &Path,
) -> Checked<Service> {
    names::check_part_name(name)?;
    let refuse = |message: &str| Diagnostic::at(table.url.span(), message);
    let url = url::Url::parse(table.url.get_ref())
        .ok()
        .filter(|it| ["http", "https"].contains(&it.scheme()));
    let url = url.ok_or_else(|| refuse("write a URL that begins with http:// or https://"))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(refuse("this `url` holds a login").help("move it to `username` and `password`"));
    }
    if url.query().or(url.fragment()).is_some() || table.url.get_ref().contains('{') {
        return Err(refuse("a service's `url` is only the start that all of its calls share")
            .help("move the fields and the query to the `path` of the step"));
    }
    let bad_statuses = value_of(&table.bad_statuses).unwrap_or_else(|| vec![400, 413, 414, 422]);
    if let Some(list) = &table.bad_statuses
        && bad_statuses.iter().any(|it| !(400..600).contains(it))
    {
        return Err(Diagnostic::at(list.span(), "list only statuses from 400 to 599"));
    }
    let login = RegistryTable {
        url: String::new(),
        username: table.username.clone(),
        password: table.password.clone(),
        token: table.token.clone(),
        oauth: table.oauth.clone(),
        headers: table.headers.clone(),
        ca: table.ca.clone(),
        certificate: table.certificate.clone(),
        key: table.key.clone(),
    };
    let timeouts = Duration::from_millis(10)..=Duration::from_secs(600);
    Ok(Service {
        name: name.get_ref().clone(),
        url: url.as_str().trim_end_matches('/').into(),
        credentials: credentials(&login, name.span(), folder)?,
        timeout: within(&table.timeout, |span| span.0, timeouts, "10ms to 10m")?
            .unwrap_or(Duration::from_secs(10)),
        concurrency: within(&table.concurrency, |it| it, 1..=4096, "1 to 4096")?.unwrap_or(128),
        rate: within(&table.rate, |it| it, 0.01..=1e6, "0.01 to 1000000")?,
        bad_statuses,
        span: name.span(),
        client: None,
    })
}

pub(super) fn lookup(table: &StepTable, services: &[Service]) -> Checked<ServiceLookup> {
    let service = named_service(table, services)?;
    if let Some(outer) = table.join_type.as_ref().filter(|it| *it.get_ref() == JoinType::Outer) {
        return Err(Diagnostic::at(outer.span(), "a lookup is \"left\" or \"inner\""));
    }
    let keeps = value_of(&table.join_type).unwrap_or(JoinType::Left);
    let bypass = table.bypass.as_ref().filter(|it| *it.get_ref());
    if let Some(bypass) = bypass.filter(|_| keeps == JoinType::Inner) {
        return Err(Diagnostic::at(
            bypass.span(),
            "with no answers, an inner lookup would leave out every record",
        )
        .help("write type = \"left\" too, and see that its logic takes a null on the right"));
    }
    let mut path = table.path.as_ref().map_or(Ok(Template::default()), path)?;
    let query = path.split_off_query();
    let headers = headers(table, &services[service])?;
    Ok(ServiceLookup {
        service,
        form: RequestForm { path, query, headers, body: value_of(&table.body) },
        keeps,
        cache: value_of(&table.cache).map_or(Duration::ZERO, |span| span.0),
        is_ordered: value_of(&table.ordered).unwrap_or(true),
        is_bypassed: bypass.is_some(),
    })
}

fn named_service(table: &StepTable, services: &[Service]) -> Checked<usize> {
    let names: Vec<_> = services.iter().map(|it| it.name.as_str()).collect();
    let Some(name) = &table.service else {
        return Err(Diagnostic::at(table.op.span(), "this lookup has no `service`")
            .help("add service = \"NAME\", and a [service.NAME] with its `url`"));
    };
    names.iter().position(|it| it == name.get_ref()).ok_or_else(|| {
        let message = format!("the host's pipeline file has no [service.{}]", name.get_ref());
        match crate::nearest(name.get_ref(), &names) {
            Some(_) => Diagnostic::at(name.span(), message).suggest(name.get_ref(), &names),
            None => Diagnostic::at(name.span(), message)
                .help("add that with its `url`, and restart any host that runs without it"),
        }
    })
}

fn path(text: &Spanned<String>) -> Checked<Template> {
    let refuse = |message: String| Diagnostic::at(text.span(), message);
    if !text.get_ref().starts_with(['/', '?']) {
        return Err(refuse(
            "a `path` follows the service's `url`, so it begins with / or ?".into(),
        ));
    }
    let template = Template::parse(text.get_ref()).map_err(refuse)?;
    let is_unfit = |it: &char| it.is_whitespace() || it.is_control() || "#\\}".contains(*it);
    if let Some(unfit) = template.texts().flat_map(str::chars).find(is_unfit) {
        let mut bytes = [0; 4];
        let encoded = unfit.encode_utf8(&mut bytes).bytes().map(|it| format!("%{it:02X}"));
        return Err(refuse(format!("{unfit:?} cannot be in a URL"))
            .help(format!("write {} for it", encoded.collect::<String>())));
    }
    Ok(template)
}

fn headers(table: &StepTable, service: &Service) -> Checked<Vec<(String, Template)>> {
    let Some(headers) = &table.headers else { return Ok(Vec::new()) };
    let refuse = |message: String| Diagnostic::at(headers.span(), message);
    let own = &service.credentials;
    let has_login = own.login.is_some() || own.oauth.is_some();
    let check = |(name, text): (&String, &String)| {
        if !is_header_name(name) || text.contains(char::is_control) {
            return Err(refuse(format!(
                "`{}` and its value cannot be an HTTP header",
                name.escape_debug()
            )));
        }
        let taken =
            own.headers.keys().map(String::as_str).chain(has_login.then_some("authorization"));
        if taken.chain(MANAGED_HEADERS).any(|it| it.eq_ignore_ascii_case(name)) {
            return Err(
                refuse(format!("`{name}` is for the service to say")).help("remove it here")
            );
        }
        Ok((name.clone(), Template::parse(text).map_err(refuse)?))
    };
    headers.get_ref().iter().map(check).collect()
}
