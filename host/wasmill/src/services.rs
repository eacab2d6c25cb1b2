//! Gives a pipeline's services their clients.

use crate::project::Project;
use anyhow::Result;
use std::sync::Arc;
use wasmill_pipeline::{Diagnostic, Pipeline};
use wasmill_services::ServiceClient;

impl Project {
    /// Nothing is connected to until a lookup calls.
    pub fn add_clients(&self, pipeline: &mut Pipeline) -> Result<()> {
        let mut clients = self.clients.lock();
        for service in &mut pipeline.services {
            if !clients.contains_key(&service.name) {
                let client = ServiceClient::new(service).map_err(|error| {
                    self.invalid(Diagnostic::at(service.span.clone(), error.to_string()))
                })?;
                clients.insert(service.name.clone(), Arc::new(client));
            }
            service.client = clients.get(&service.name).cloned();
        }
        Ok(())
    }
}
