title: Audit log stream stopped
name: github-audit-stream-stopped
level: critical
tags: [attack.t1562.008]
logsource: {product: github, service: audit}
detection:
  deleted: {action: audit_log_streaming.destroy}
  paused:
    action: audit_log_streaming.update
    audit_log_stream_enabled: false
  condition: deleted or paused
molehunt:
  reason: stopped the audit log stream of {item}
  fields:
    item: [repo, org, business]
  observables: {item: resource}
  next_step: Restore the logging, confirm that the change was approved, and review the account's other
    actions.
---
title: Two-factor requirement or SAML disabled
name: github-authentication-weakened
level: critical
tags: [attack.t1556.006]
logsource: {product: github, service: audit}
detection:
  selection:
    action: [org.disable_two_factor_requirement, business.disable_two_factor_requirement, org.disable_saml,
      business.disable_saml]
  condition: selection
molehunt:
  reason: weakened authentication for {item} with {operation}
  fields:
    item: [repo, org, business]
    operation: action
  observables: {item: resource}
  next_step: Confirm the change with its owner by another channel, and review the sign-ins that followed
    it.
---
title: Branch protection, secret scanning or an allow list removed
name: github-protection-removed
level: high
tags: [attack.t1562.001]
logsource: {product: github, service: audit}
detection:
  selection:
    action: [protected_branch.destroy, repository_ruleset.destroy, secret_scanning.disable, repository_secret_scanning.disable,
      repository_secret_scanning_push_protection.disable, org.secret_scanning_push_protection_disable,
      ip_allow_list.disable, org.disable_oauth_app_restrictions, private_repository_forking.enable]
  condition: selection
molehunt:
  reason: removed a protection of {item} with {operation}
  fields:
    item: [repo, org, business]
    operation: action
  observables: {item: resource}
  next_step: Confirm that the change was approved, and check what left or was deleted while the control
    was off.
---
title: Repository made public
name: github-repository-made-public
level: critical
tags: [attack.t1567.001]
logsource: {product: github, service: audit}
detection:
  selection: {action: repo.access, visibility: public}
  condition: selection
molehunt:
  reason: made the repository {item} public
  fields:
    item: [repo, org, business]
  observables: {item: resource}
  next_step: Check what the resource holds and who has accessed it, and withdraw the access unless
    it was approved.
---
title: Repository transferred or exported
name: github-repository-transferred
level: high
tags: [attack.t1537]
logsource: {product: github, service: audit}
detection:
  selection:
    action: [repo.transfer_outgoing, repo.transfer_start, repo.transfer, org.transfer_outgoing, migration.create]
  condition: selection
molehunt:
  reason: transferred or exported {item} with {operation}
  fields:
    item: [repo, org, business]
    operation: action
  observables: {item: resource}
  next_step: Find the request that authorised the export, and check its scope and where the result
    went.
---
title: Owner added
name: github-owner-added
level: high
tags: [attack.t1098.003]
logsource: {product: github, service: audit}
detection:
  organisation:
    action: [org.add_member, org.update_member]
    permission: [admin, owner]
  enterprise:
    action: [business.add_admin, business.invite_admin]
  condition: organisation or enterprise
molehunt:
  reason: made {grantee} an owner of {item}
  fields:
    grantee: user
    item: [repo, org, business]
  observables: {grantee: user, item: resource}
  next_step: Confirm that the grant was approved, and review what the grantee has done since.
---
title: Application installed or approved
name: github-application-approved
level: high
tags: [attack.t1528]
logsource: {product: github, service: audit}
detection:
  selection:
    action: [integration_installation.create, org.oauth_app_access_approved]
  condition: selection
molehunt:
  reason: gave {application} access to {item}
  fields:
    application: [integration, oauth_application_name, name]
    item: [repo, org, business]
  defaults: {application: an application}
  observables: {application: application, item: resource}
  next_step: Check the application's publisher and its activity, and revoke the grant if nobody approved
    it.
---
title: Key, token or client secret created
name: github-credential-created
level: medium
tags: [attack.t1098.001]
logsource: {product: github, service: audit}
detection:
  selection:
    action: [public_key.create, personal_access_token.access_granted, integration.generate_client_secret,
      oauth_application.generate_client_secret]
  condition: selection
molehunt:
  reason: created a credential for {item} with {operation}
  fields:
    item: [repo, org, business]
    operation: action
  observables: {item: resource}
  next_step: Ask the owner whether they expect the credential, and revoke it if not.
---
title: One record of "Repositories cloned or downloaded in bulk"
name: github-repositories-copied-record
level: informational
logsource: {product: github, service: audit}
detection:
  selection:
    action: [git.clone, repo.download_zip]
  condition: selection
---
title: Repositories cloned or downloaded in bulk
name: github-repositories-copied
level: high
tags: [attack.t1213.003]
correlation:
  type: value_count
  rules: [github-repositories-copied-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 25, field: repo}
molehunt:
  reason: cloned or downloaded {value} repositories
  next_step: Review the names of the files, and ask the user's manager whether the work needs them
    there.
---
title: One record of "Repositories deleted in bulk"
name: github-repositories-deleted-record
level: informational
logsource: {product: github, service: audit}
detection:
  selection: {action: repo.destroy}
  condition: selection
---
title: Repositories deleted in bulk
name: github-repositories-deleted
level: high
tags: [attack.t1485]
correlation:
  type: value_count
  rules: [github-repositories-deleted-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 5, field: repo}
molehunt:
  reason: deleted {value} repositories
  next_step: Restore from backups while they are retained, and suspend the account unless this was
    approved.
---
title: One record of "Accounts removed in bulk"
name: github-accounts-deleted-record
level: informational
logsource: {product: github, service: audit}
detection:
  selection:
    action: [org.remove_member, business.remove_member]
  condition: selection
---
title: Accounts removed in bulk
name: github-accounts-deleted
level: high
tags: [attack.t1531]
correlation:
  type: value_count
  rules: [github-accounts-deleted-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 10, field: user}
molehunt:
  reason: removed or suspended {value} account{s}
  next_step: Compare the accounts with the list of joiners and leavers, and undo what was not approved.
---
title: One record of "Accounts created in bulk"
name: github-accounts-created-record
level: informational
logsource: {product: github, service: audit}
detection:
  selection: {action: org.invite_member}
  condition: selection
---
title: Accounts created in bulk
name: github-accounts-created
level: high
tags: [attack.t1136.003]
correlation:
  type: value_count
  rules: [github-accounts-created-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 10, field: user}
molehunt:
  reason: created {value} account{s}
  next_step: Compare the accounts with the list of joiners and leavers, and undo what was not approved.
