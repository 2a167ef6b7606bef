//! The server of Frontier, a worldmesh game.
