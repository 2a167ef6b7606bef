// The part of worldmesh.h that the example uses. Every struct is blittable, so it is passed as it lies.

using System;
using System.Runtime.InteropServices;

public static unsafe class Worldmesh
{
    const string Library = "worldmesh_c";
    const CallingConvention C = CallingConvention.Cdecl;

    public const uint Version = 3;
    public const int Ok = 0;
    public const uint Kinds = 1, Components = 2, Inputs = 3;
    public const uint Insecure = 1, Loading = 2;

    public enum State : uint { Connecting, Loading, Joining, Playing, Resuming, Leaving, Closed }
    public enum End : uint { None, Left, Kicked, Replaced, Unreachable, Refused, Mismatch, Protocol, Panic, Expired }
    public enum View : uint { Shown, Newest, Predicted }

    public struct Options
    {
        public byte* Gateways, Account;
        public uint Flags, PatienceMs;
        public byte* Token, Authority;
    }

    public struct Report
    {
        public State State;
        public End End;
        public ulong Avatar, Tick;
        public double ShownTick, DelayS, RoundTripS;
        public ulong Snapshots, SnapshotBytes, Corrections;
        public double LastCorrectionM;
        public uint Applied, Unapplied, Resumes, Entities;
        public IntPtr Reason;
        public ulong Epoch;
        public uint QueuePosition, Reserved;
    }

    public struct Pose
    {
        public ulong Entity;
        public uint Kind, Flags;
        public double X, Y, Z;
        public float Qx, Qy, Qz, Qw;
        public uint Space, Reserved;
        public ulong SpaceId;
    }

    [UnmanagedFunctionPointer(C)]
    public delegate void Step(IntPtr context, void* state, void* input);

    public static int Check(int status) =>
        status >= 0 ? status : throw new InvalidOperationException(Marshal.PtrToStringUTF8(worldmesh_last_error()));

    [DllImport(Library, CallingConvention = C)]
    public static extern uint worldmesh_version();

    // Not a string, which the runtime would free.
    [DllImport(Library, CallingConvention = C)]
    public static extern IntPtr worldmesh_last_error();

    [DllImport(Library, CallingConvention = C)]
    public static extern int worldmesh_connect(in Options options, int size, out ulong client);

    [DllImport(Library, CallingConvention = C)]
    public static extern int worldmesh_poll(ulong client, double nowS);

    [DllImport(Library, CallingConvention = C)]
    public static extern int worldmesh_report(ulong client, out Report report, int size);

    [DllImport(Library, CallingConvention = C)]
    public static extern int worldmesh_loaded(ulong client);

    [DllImport(Library, CallingConvention = C)]
    public static extern int worldmesh_leave(ulong client);

    [DllImport(Library, CallingConvention = C)]
    public static extern int worldmesh_free(ulong client);

    [DllImport(Library, CallingConvention = C)]
    public static extern int worldmesh_find(
        ulong client, uint parent, [MarshalAs(UnmanagedType.LPUTF8Str)] string path, out uint item);

    [DllImport(Library, CallingConvention = C)]
    public static extern int worldmesh_poses(ulong client, View view, Pose* poses, int size, int room, out int count);

    [DllImport(Library, CallingConvention = C)]
    public static extern int worldmesh_read(ulong client, View view, ulong entity, uint item, void* value, int size);

    [DllImport(Library, CallingConvention = C)]
    public static extern int worldmesh_inputs_due(ulong client, out uint count);

    [DllImport(Library, CallingConvention = C)]
    public static extern int worldmesh_send(ulong client, uint item, void* value, int size);

    [DllImport(Library, CallingConvention = C)]
    public static extern int worldmesh_flush(ulong client);

    [DllImport(Library, CallingConvention = C)]
    public static extern int worldmesh_predict(
        ulong client, uint kind, uint component, int componentSize, uint input, int inputSize, Step step,
        IntPtr context);

    [DllImport(Library, CallingConvention = C)]
    public static extern int worldmesh_direction(double angle, out double x, out double z);
}
