// Joins Frontier and walks 6 m. It exits with 0 only if the server says that the avatar has moved.
//
//     dotnet run -- HOST:PORT

using System;
using System.Diagnostics;
using System.Runtime.InteropServices;
using System.Text;
using System.Threading;
using static Worldmesh;

public static unsafe class Walk
{
    public struct Motion
    {
        public double X, Y, Z, Yaw;
        public ulong Jumps;
    }

    public struct Controls
    {
        public double Heading, Pace;
    }

    const int Steps = 30;

    static readonly Stopwatch clock = Stopwatch.StartNew();
    // A field keeps the delegate from being collected while the library holds it.
    static readonly Step step = TakeStep;
    static ulong client;

    // The same arithmetic as the server's, in the same order, so that the two agree to the last bit.
    static void TakeStep(IntPtr context, void* state, void* input)
    {
        var motion = (Motion*)state;
        var controls = *(Controls*)input;
        worldmesh_direction(controls.Heading, out double x, out double z);
        motion->X = Math.Clamp(motion->X + x * (controls.Pace * 0.2), -512, 512);
        motion->Z = Math.Clamp(motion->Z + z * (controls.Pace * 0.2), -512, 512);
        motion->Yaw = controls.Heading;
    }

    static uint Find(uint parent, string name)
    {
        Check(worldmesh_find(client, parent, name, out uint item));
        return item;
    }

    static Motion MotionOnServer(ulong entity)
    {
        Motion motion;
        int status = worldmesh_read(client, View.Newest, entity, Find(Components, "Motion"), &motion, sizeof(Motion));
        return Check(status) == Ok ? motion : throw new InvalidOperationException("the avatar is not in view");
    }

    // An engine would have its own loop, and its own clock.
    static Report NextFrame()
    {
        Thread.Sleep(16);
        Check(worldmesh_poll(client, clock.Elapsed.TotalSeconds));
        Check(worldmesh_report(client, out Report report, sizeof(Report)));
        bool failed = report.State == State.Closed && report.End != End.Left;
        return failed ? throw new InvalidOperationException(Marshal.PtrToStringUTF8(report.Reason)) : report;
    }

    static double Play(string gateway)
    {
        fixed (byte* gateways = Encoding.UTF8.GetBytes(gateway + "\0"), account = Encoding.UTF8.GetBytes("sharp\0"))
        {
            var options = new Options { Gateways = gateways, Account = account, Flags = Insecure | Loading };
            Check(worldmesh_connect(options, sizeof(Options), out client));
        }
        while (NextFrame().State != State.Loading) { }

        uint controls = Find(Inputs, "Controls");
        Check(worldmesh_predict(
            client, Find(Kinds, "Player"), Find(Components, "Motion"), sizeof(Motion), controls, sizeof(Controls),
            step, IntPtr.Zero));
        Check(worldmesh_loaded(client));
        Report report;
        while ((report = NextFrame()).State != State.Playing) { }

        var from = MotionOnServer(report.Avatar);
        for (int left = Steps; left >= 0 || report.Unapplied > 0; report = NextFrame())
        {
            Check(worldmesh_inputs_due(client, out uint due));
            for (; due > 0 && left >= 0; due--)
            {
                // The last input stands still, or others would see it drawn a few steps too far.
                var inwards = new Controls { Heading = Math.Atan2(-from.Z, -from.X), Pace = left > 0 ? 1 : 0 };
                if (Check(worldmesh_send(client, controls, &inwards, sizeof(Controls))) == Ok) left--;
            }
            Check(worldmesh_flush(client));
        }

        var to = MotionOnServer(report.Avatar);
        double movedM = Math.Sqrt(Math.Pow(to.X - from.X, 2) + Math.Pow(to.Z - from.Z, 2));
        var drawn = new Pose[4096];
        fixed (Pose* poses = drawn)
        {
            Check(worldmesh_poses(client, View.Shown, poses, sizeof(Pose), drawn.Length, out int count));
            Console.WriteLine($"moved {movedM:F2} m among {count} entities, with {report.Corrections} corrections");
        }
        Check(worldmesh_leave(client));
        while (NextFrame().State != State.Closed) { }
        return movedM;
    }

    static int Main(string[] args)
    {
        try
        {
            if (args.Length != 1) throw new InvalidOperationException("usage: Walk HOST:PORT");
            if (worldmesh_version() < Worldmesh.Version) throw new InvalidOperationException("the library is too old");
            return Play(args[0]) >= 5 ? 0 : throw new InvalidOperationException("the avatar has not moved far enough");
        }
        catch (InvalidOperationException error)
        {
            Console.Error.WriteLine($"error: {error.Message}");
            return 1;
        }
        finally
        {
            worldmesh_free(client);
        }
    }
}
