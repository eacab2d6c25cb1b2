use super::check;
use crate::context::Context;
use crate::tokens::Token;
use rdkafka::bindings::rd_kafka_oauthbearer_set_token;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;
use std::ffi::CString;

pub(crate) fn set_token(
    client: &Client<Context>,
    token: &Token,
    extensions: &[String],
) -> Result<(), Code> {
    let text = |text: &String| CString::new(&**text).map_err(|_| Code::InvalidArgument);
    let (value, principal) = (text(&token.value)?, text(&token.principal)?);
    let extensions = extensions.iter().map(text).collect::<Result<Vec<_>, _>>()?;
    let mut pointers: Vec<_> = extensions.iter().map(|it| it.as_ptr()).collect();
    let (expires, mut reason) = (token.expires.as_millis() as i64, [0; 128]);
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
