//! Types, movement and bots of Frontier, a worldmesh game.
