//! QUIC's settings.

use crate::congestion::FixedWindowFactory;
use crate::{End, IDLE_TIMEOUT, KEEPALIVE};
use quinn_proto::{TransportConfig, VarInt};
use std::sync::Arc;
use std::time::Duration;
use worldmesh_replication::wire::MAX_CLIENT_FRAME;

/// Datagram bytes that wait for a flush. When there are more, the oldest go.
const DATAGRAM_BUFFER: usize = 512 << 10;
/// The most stream bytes in flight. A slow link's queue takes no more of them than this.
const STREAM_WINDOW: u64 = 32 << 10;

/// QUIC's settings for one end of a session.
pub fn transport_config(end: End) -> TransportConfig {
    let mut config = TransportConfig::default();
    config
        // HTTP/3 has three one-way streams, and sometimes a dummy.
        .max_concurrent_uni_streams(4u8.into())
        .datagram_send_buffer_size(DATAGRAM_BUFFER)
        .send_window(STREAM_WINDOW)
        .congestion_controller_factory(Arc::new(FixedWindowFactory))
        // The default of 333 ms makes each lost handshake packet cost a second or more.
        .initial_rtt(Duration::from_millis(100))
        .max_idle_timeout(IDLE_TIMEOUT.try_into().ok());
    match end {
        End::Client => config.max_concurrent_bidi_streams(0u8.into()),
        End::Gateway => config
            // The protocol has one stream, and HTTP/3 adds one for the session.
            .max_concurrent_bidi_streams(2u8.into())
            .stream_receive_window(VarInt::from_u32(4 * MAX_CLIENT_FRAME as u32))
            .receive_window(VarInt::from_u32(4 * MAX_CLIENT_FRAME as u32))
            .datagram_receive_buffer_size(Some(32 << 10))
            .keep_alive_interval(Some(KEEPALIVE)),
    };
    config
}
