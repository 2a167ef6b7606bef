//! The outside API's part in starting an orchestrator. It is open to all only under `--insecure-dev`.

use super::open_store;
use crate::arguments::{Outside, Security};
use crate::failure::Failure;
use crate::security::{bad_file, bearer_token};
use worldmesh_admin::{BearerToken, OutsideApi};
use worldmesh_net::Listener;
use worldmesh_net::TlsIdentity;
use worldmesh_store::Location;

/// An API that has its port, and has yet to open the store.
pub struct BoundApi {
    listener: Listener,
    identity: Option<TlsIdentity>,
    token: Option<BearerToken>,
}

impl Outside {
    pub(super) async fn bind(
        self,
        security: &Security,
        admin_token: Option<&BearerToken>,
    ) -> Result<Option<BoundApi>, Failure> {
        let Some(address) = self.api else { return Ok(None) };
        let token = bearer_token(self.api_token, "--api-token-file", self.api_token_file)?;
        if token.is_none() && !security.insecure_dev {
            return Err(Failure::input(
                "--api needs --api-token or --api-token-file; `keys DIR` makes such a file",
            ));
        }
        if token.is_some() && token.as_ref() == admin_token {
            return Err(Failure::input(
                "the API token would open the console too; make it differ from the admin token",
            ));
        }
        let files = security.cert.clone().zip(security.key.clone());
        let identity = files.map(|(cert, key)| TlsIdentity::load(("--cert", cert), ("--key", key)));
        let identity = identity.transpose().map_err(bad_file)?;
        Ok(Some(BoundApi { listener: worldmesh_net::bind("--api", &address).await?, identity, token }))
    }
}

impl BoundApi {
    pub(super) fn insecure(listener: Listener) -> Self {
        Self { listener, identity: None, token: None }
    }

    pub(crate) fn open(self, location: &Location) -> Result<OutsideApi, Failure> {
        let Self { listener, identity, token } = self;
        Ok(OutsideApi {
            listener,
            identity,
            token,
            call_store: open_store(location)?,
            follow_store: open_store(location)?,
        })
    }
}
