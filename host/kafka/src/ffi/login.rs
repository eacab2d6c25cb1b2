//! What SASL needs from outside.

use super::check;
use crate::context::Context;
use rdkafka::bindings::rd_kafka_oauthbearer_set_token;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;
use std::ffi::{CString, c_char, c_int};
use std::path::Path;
use wasmill_web::Token;

unsafe extern "C" {
    fn sasl_set_path(kind: c_int, path: *mut c_char) -> c_int;
}

/// Cyrus SASL otherwise looks where the building machine had them.
pub(crate) fn set_sasl_plugins(folder: &Path) {
    const PLUGINS: c_int = 0;
    if let Ok(folder) = CString::new(folder.as_os_str().as_encoded_bytes()) {
        // SAFETY: it copies the text, and no client exists yet that could be reading the old one.
        unsafe { sasl_set_path(PLUGINS, folder.as_ptr().cast_mut()) };
    }
}

pub(crate) fn set_token(
    client: &Client<Context>,
    token: &Token,
    extensions: &[String],
) -> Result<(), Code> {
    let text = |text: &String| CString::new(&**text).map_err(|_| Code::InvalidArgument);
    let (value, principal) = (text(&token.value)?, text(&token.principal)?);
    let extensions = extensions.iter().map(text).collect::<Result<Vec<_>, _>>()?;
    let mut pointers: Vec<_> = extensions.iter().map(|it| it.as_ptr()).collect();
    let (expires, mut reason) = (token.expires_millis(), [0; 128]);
    // SAFETY: the client is live, the texts outlive the call, which copies them, and both lengths are right.
    check(unsafe {
        rd_kafka_oauthbearer_set_token(
            client.native_ptr(),
            value.as_ptr(),
            expires,
            principal.as_ptr(),
            pointers.as_mut_ptr(),
            pointers.len(),
            reason.as_mut_ptr(),
            reason.len(),
        )
    })
}
