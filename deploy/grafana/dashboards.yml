# Has Grafana load the dashboards, which are to be mounted at this path.
apiVersion: 1
providers:
  - name: worldmesh
    type: file
    folder: worldmesh
    options:
      path: /worldmesh/dashboards
