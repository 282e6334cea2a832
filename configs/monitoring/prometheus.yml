global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: folkmoot
    static_configs:
      - targets: ["127.0.0.1:8083"]
    # With service.metrics_token set, give it a viewer's token:
    # authorization:
    #   credentials_file: /etc/prometheus/folkmoot.token
