//! One seamless game world on many servers.
