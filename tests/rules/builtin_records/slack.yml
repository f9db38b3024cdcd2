slack-authentication-changed:
  matching: {action: pref.two_factor_auth_changed}
  non_matching: {action: pref.allow_calls}
slack-retention-changed:
  matching: {action: pref.public_channel_retention_changed}
  non_matching: {action: legal_hold_policy_created}
slack-messages-exported:
  matching: {action: manual_export_started}
  non_matching: {action: file_downloaded}
slack-administrator-granted:
  matching: {action: role_change_to_owner}
  non_matching: {action: role_change_to_guest}
slack-data-access-consented:
  matching:
    action: app_installed
    entity:
      type: app
      app:
        name: Reader
        scopes: ['im:history']
  non_matching:
    action: app_installed
    entity:
      type: app
      app:
        name: Poll
        scopes: [commands]
slack-content-exposed:
  matching: {action: file_public_link_created}
  non_matching: {action: file_public_link_revoked}
slack-accounts-deleted:
  matching: {action: user_deactivated}
  non_matching: {action: user_channel_join}
  count: 10
slack-accounts-created:
  matching: {action: user_created}
  non_matching: {action: user_channel_join}
  count: 10
slack-restriction-changed:
  matching: {action: pref.disallow_public_file_urls}
  non_matching: {action: pref.allow_calls}
slack-workspace-deleted:
  matching: {action: workspace_deleted}
  non_matching: {action: workspace_created}
slack-channels-deleted:
  matching: {action: public_channel_deleted}
  non_matching: {action: public_channel_archive}
  count: 10
slack-scraping-reported:
  matching:
    action: anomaly
    details:
      reason: [excessive_downloads]
  non_matching:
    action: anomaly
    details:
      reason: [asn, ip_address]
slack-channel-shared:
  matching: {action: external_shared_channel_connected}
  non_matching: {action: external_shared_channel_disconnected}
