title: Two-factor or single sign-on setting changed
name: slack-authentication-changed
level: high
tags: [attack.t1556.006]
logsource: {product: slack, service: audit}
detection:
  selection:
    action: [pref.two_factor_auth_changed, pref.sso_setting_changed]
  condition: selection
molehunt:
  reason: changed the setting {operation} of {item}
  fields:
    operation: action
    item: [entity.channel.name, entity.file.name, entity.workspace.name, entity.enterprise.name]
  observables: {item: resource}
  next_step: Confirm the change with its owner by another channel, and review the sign-ins that followed
    it.
---
title: Retention, legal hold, DLP or key logging changed
name: slack-retention-changed
level: high
tags: [attack.t1562.001]
logsource: {product: slack, service: audit}
detection:
  selection:
    action: [pref.public_channel_retention_changed, pref.private_channel_retention_changed, pref.dm_retention_changed,
      pref.file_retention_changed, legal_hold_policy_released, legal_hold_policy_entities_deleted,
      native_dlp_rule_deactivated,
      pref.retention_override_changed, pref.dlp_access_changed, ekm_unenrolled, ekm_logging_config_set]
  condition: selection
molehunt:
  reason: changed a retention or DLP control of {item} with {operation}
  fields:
    item: [entity.channel.name, entity.file.name, entity.workspace.name, entity.enterprise.name]
    operation: action
  observables: {item: resource}
  next_step: Confirm that the change was approved, and check what left or was deleted while the control
    was off.
---
title: Messages exported
name: slack-messages-exported
level: high
tags: [attack.t1213.005]
logsource: {product: slack, service: audit}
detection:
  selection:
    action: [manual_export_started, manual_export_downloaded, manual_user_export_started, manual_user_export_downloaded,
      channels_export_started, channels_export_downloaded, corporate_exports_enabled,
      corporate_exports_approved, scheduled_export_downloaded]
  condition: selection
molehunt:
  reason: exported the messages of {item} with {operation}
  fields:
    item: [entity.channel.name, entity.file.name, entity.workspace.name, entity.enterprise.name]
    operation: action
  observables: {item: resource}
  next_step: Find the request that authorised the export, and check its scope and where the result
    went.
---
title: Owner or administrator role granted
name: slack-administrator-granted
level: high
tags: [attack.t1098.003]
logsource: {product: slack, service: audit}
detection:
  selection:
    action: [role_change_to_owner, role_change_to_admin, owner_transferred]
  condition: selection
molehunt:
  reason: promoted {grantee} with {operation}
  fields:
    grantee: [entity.user.email, entity.user.name]
    operation: action
  observables: {grantee: user}
  next_step: Confirm that the grant was approved, and review what the grantee has done since.
---
title: Application permitted to read messages or administer
name: slack-data-access-consented
level: high
tags: [attack.t1528]
logsource: {product: slack, service: audit}
detection:
  selection:
    action: [app_installed, app_scopes_expanded]
    entity.app.scopes|re: \b(admin|discovery:|(groups|im|mpim):history|search:read)
  condition: selection
molehunt:
  reason: granted {application} the scopes {scope}
  fields: {application: entity.app.name, scope: entity.app.scopes}
  defaults: {application: an application}
  observables: {application: application}
  next_step: Check the application's publisher and its activity, and revoke the grant if nobody approved
    it.
---
title: File or private channel made public
name: slack-content-exposed
level: medium
tags: [attack.t1567]
logsource: {product: slack, service: audit}
detection:
  selection:
    action: [file_public_link_created, private_channel_converted_to_public]
  condition: selection
molehunt:
  reason: made {item} public
  fields:
    item: [entity.channel.name, entity.file.name, entity.workspace.name, entity.enterprise.name]
  observables: {item: resource}
  next_step: Check what the resource holds and who has accessed it, and withdraw the access unless
    it was approved.
---
title: One record of "Accounts removed in bulk"
name: slack-accounts-deleted-record
level: informational
logsource: {product: slack, service: audit}
detection:
  selection: {action: user_deactivated}
  condition: selection
---
title: Accounts removed in bulk
name: slack-accounts-deleted
level: high
tags: [attack.t1531]
correlation:
  type: event_count
  rules: [slack-accounts-deleted-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 10}
molehunt:
  reason: removed or suspended {value} account{s}
  next_step: Compare the accounts with the list of joiners and leavers, and undo what was not approved.
---
title: One record of "Accounts created in bulk"
name: slack-accounts-created-record
level: informational
logsource: {product: slack, service: audit}
detection:
  selection:
    action: [user_created, guest_created]
  condition: selection
---
title: Accounts created in bulk
name: slack-accounts-created
level: high
tags: [attack.t1136.003]
correlation:
  type: event_count
  rules: [slack-accounts-created-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 10}
molehunt:
  reason: created {value} account{s}
  next_step: Compare the accounts with the list of joiners and leavers, and undo what was not approved.
---
title: Restriction on downloads, links, applications or contacts changed
name: slack-restriction-changed
level: high
tags: [attack.t1562.001]
logsource: {product: slack, service: audit}
detection:
  selection:
    action: [pref.block_file_download_for_unapproved_ip, pref.block_download_and_copy_on_untrusted_mobile,
      pref.disallow_public_file_urls, pref.app_whitelist_enabled, barrier_deleted]
  condition: selection
molehunt:
  reason: changed a restriction with {operation}
  fields: {operation: action}
  next_step: Confirm that the change was approved, and check what left or was deleted while the control
    was off.
---
title: Workspace or organisation deleted
name: slack-workspace-deleted
level: critical
tags: [attack.t1485]
logsource: {product: slack, service: audit}
detection:
  selection:
    action: [workspace_deleted, organization_deleted]
  condition: selection
molehunt:
  reason: deleted {item}
  fields:
    item: [entity.workspace.name, entity.enterprise.name]
  defaults: {item: a workspace}
  observables: {item: resource}
  next_step: Confirm that the deletion was approved, and contact Slack at once if not.
---
title: One record of "Channels deleted in bulk"
name: slack-channels-deleted-record
level: informational
logsource: {product: slack, service: audit}
detection:
  selection:
    action: [public_channel_deleted, private_channel_deleted]
  condition: selection
---
title: Channels deleted in bulk
name: slack-channels-deleted
level: high
tags: [attack.t1485]
correlation:
  type: event_count
  rules: [slack-channels-deleted-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 10}
molehunt:
  reason: deleted {value} channel{s}
  next_step: Ask the channels' owners whether they agreed to the deletion.
---
title: Slack reports excessive downloads or scraping
name: slack-scraping-reported
level: high
tags: [attack.t1213.005]
logsource: {product: slack, service: audit}
detection:
  selection:
    action: anomaly
    details.reason|contains: [excessive_downloads, excessive_file_shares, scraping]
  condition: selection
molehunt:
  reason: was reported by Slack for {anomaly}
  fields: {anomaly: details.reason}
  next_step: Ask the user's manager whether this was part of their work, and check where the data went.
---
title: Channel shared with another organisation
name: slack-channel-shared
level: medium
tags: [attack.t1537]
logsource: {product: slack, service: audit}
detection:
  selection:
    action: [external_shared_channel_connected, external_shared_channel_invite_sent]
  condition: selection
molehunt:
  reason: shared the channel {item} with another organisation
  fields: {item: entity.channel.name}
  observables: {item: resource}
  next_step: Check who the other organisation is, and what the channel's history holds.
